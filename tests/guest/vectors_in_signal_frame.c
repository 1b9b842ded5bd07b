#include "guest.h"

/* Where XSAVE keeps the high halves of the ymm registers. */
#define SAVED_YMM_HIGH 576

static void on_trap(int signal, siginfo_t *info, void *context)
{
    fpregset_t saved = ((ucontext_t *)context)->uc_mcontext.fpregs;
    uint8_t fresh[32];

    /* A handler starts with zeros. */
    asm volatile("vmovdqu %%ymm9, %0" : "=m"(fresh));
    emit(fresh, 32);

    emit(&saved->_xmm[9], 16);
    emit((uint8_t *)saved + SAVED_YMM_HIGH + 9 * 16, 16);
    emit(&saved->_st[0], 10);

    /* The return loads whatever the frame holds then. */
    memcpy(&saved->_xmm[9], &saved->_st[0], 4);
}

int main(void)
{
    uint8_t before[32] = { 0 }, after[32], x87[10];

    read_secret(before + 8);
    handle(SIGTRAP, on_trap);
    asm volatile("vmovdqu %2, %%ymm9; fldt %3; int3; vmovdqu %%ymm9, %0; fstpt %1"
                 : "=m"(after), "=m"(x87) : "m"(before), "m"(before[10]) : "xmm9", "memory");
    assert(!memcmp(after + 4, before + 4, 28) && !memcmp(x87, before + 10, 10));
    emit(after, 32);
    emit(x87, 10);
}

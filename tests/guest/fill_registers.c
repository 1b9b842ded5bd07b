/* Puts the secret in each kind of register, and traps. */
#include "guest.h"

static void on_trap(int signal, siginfo_t *info, void *context)
{
    _exit(0);
}

int main(void)
{
    uint8_t secret[SECRET_BYTES];

    read_secret(secret);
    /* At every offset in a page, so that each armed probe lands on one: QEMU rewrites their first op. */
    asm volatile(".rept 2048; rep stosb; .endr; nop; .rept 2048; rep stosb; .endr" : : "c"(0));
    handle(SIGTRAP, on_trap);
    asm volatile("mov (%0), %%r12; mov 8(%0), %%r13;"
                 "movq 4(%0), %%mm2; emms; fldt 3(%0);"
                 "vmovdqu (%0), %%xmm5; vpxor %%xmm14, %%xmm14, %%xmm14; vinserti128 $1, (%0), %%ymm14, %%ymm14;"
                 "int3"
                 : : "r"(secret) : "r12", "r13", "xmm5", "xmm14", "memory");
    return 1;
}

/* Wipes every place in the agent that a secret may have passed through. */
#include "agent.h"

char buffer[COMMAND_BYTES];

#define VECTOR_REGISTERS                                                                         \
    "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10",     \
        "xmm11", "xmm12", "xmm13", "xmm14", "xmm15"

/* Wipes only the caller-saved registers. The others hold values that the callers still need. */
static void wipe_registers(void)
{
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vzeroall" ::: VECTOR_REGISTERS);
    else
        __asm__ volatile(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
                         "pxor %%xmm\\n, %%xmm\\n\n"
                         ".endr" ::: VECTOR_REGISTERS);
    __asm__ volatile(".irp r, eax,ecx,edx,esi,edi,r8d,r9d,r10d,r11d\n"
                     "xor %%\\r, %%\\r\n"
                     ".endr" ::: "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "cc");
}

/* Wipes the first bytes of the buffer, the stack below the caller, and the registers. */
__attribute__((noinline)) void wipe(size_t used)
{
    char stack[STACK_BYTES];

    explicit_bzero(buffer, used);
    explicit_bzero(stack, sizeof stack);
    wipe_registers();
}

/* What the examples share. None of it leaves a copy of its own. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SECRET_SIZE 16

/* A macro, so that a copy is blamed on the example's own line. */
#define READ_SECRET(to) (read(STDIN_FILENO, (to), SECRET_SIZE) == SECRET_SIZE ? (void)0 : exit(1))

/* Stands for real work: the compiler has to assume that all of the memory is read. */
static inline void use(const void *secret)
{
    __asm__ volatile("" : : "r"(secret) : "memory");
}

#define VECTOR_REGISTERS                                                                         \
    "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10",     \
        "xmm11", "xmm12", "xmm13", "xmm14", "xmm15"

/* Those that a call may change. */
static inline void clear_registers(void)
{
    __asm__ volatile("vzeroall\n"
                     ".irp r, eax,ecx,edx,esi,edi,r8d,r9d,r10d,r11d\n"
                     "xor %%\\r, %%\\r\n"
                     ".endr"
                     :
                     :
                     : VECTOR_REGISTERS, "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11",
                       "cc");
}

/* Wipes what the caller's callees have left on the stack. */
static __attribute__((noinline, unused)) void wipe_stack(void)
{
    char below[16384];

    explicit_bzero(below, sizeof below);
}

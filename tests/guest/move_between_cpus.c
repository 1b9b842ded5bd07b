/*
 * Has the secret in a register and a heap block on CPU 3. Then moves to CPU 1, where it wipes the
 * register, frees the block as it is, and traps.
 */
#include "guest.h"

#include <sched.h>
#include <stdlib.h>

static void move_to(int cpu)
{
    cpu_set_t only;

    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    assert(sched_setaffinity(0, sizeof only, &only) == 0);
}

static void on_trap(int signal, siginfo_t *info, void *context)
{
}

int main(void)
{
    char *block = malloc(100);

    move_to(3);
    read_secret(block + 32);
    asm volatile("movdqu %0, %%xmm13" : : "m"(*(char(*)[SECRET_BYTES])(block + 32)));
    move_to(1);
    asm volatile("pxor %%xmm13, %%xmm13" : : "r"(block) : "memory");
    free(block);
    handle(SIGTRAP, on_trap);
    asm volatile("int3");
}

/*
 * The first call of a library's function goes through the dynamic linker, which saves the vector
 * registers on the stack. The cure is in the flags.
 * leaking flags: -Wl,-z,lazy
 * mended flags: -Wl,-z,now
 * options: --at unlock
 */
#include "example.h"

__attribute__((noinline)) void unlock(void)
{
    static char key[SECRET_SIZE];

    READ_SECRET(key);
    __asm__ volatile("movdqu %0, %%xmm5" : : "m"(key) : "xmm5");
    getppid(); /* leaks */
    clear_registers();
    for (int i = 0; i < SECRET_SIZE; i++)
        ((volatile char *)key)[i] = 0;
}

int main(void)
{
    unlock();
    return 0;
}

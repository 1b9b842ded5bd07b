/*
 * A signal that comes while a key is in a register makes the kernel save it on the stack.
 * options: --at unlock
 */
#include "example.h"

#include <signal.h>

static void ignore(int number)
{
    (void)number;
}

__attribute__((noinline)) void unlock(pid_t self)
{
    static char key[SECRET_SIZE];
    sigset_t blocked, before;

#ifdef MENDED
    sigfillset(&blocked);
#else
    sigemptyset(&blocked);
#endif
    sigprocmask(SIG_BLOCK, &blocked, &before);
    READ_SECRET(key);
    __asm__ volatile("movdqu %0, %%xmm5" : : "m"(key) : "xmm5");
    kill(self, SIGUSR1); /* leaks */
    clear_registers();
    explicit_bzero(key, sizeof key);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

int main(void)
{
    signal(SIGUSR1, ignore);
    unlock(getpid());
    return 0;
}

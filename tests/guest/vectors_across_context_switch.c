/* Two processes take turns. One holds the secret in ymm9 and mm3, and the other holds zeros. */
#include "guest.h"
#include <sys/syscall.h>

struct registers {
    uint8_t ymm[32];
    uint8_t mm[8];
};

/* Stops this process with the registers loaded, and emits what they hold once it goes on. */
static void hold_while_stopped(struct registers *held)
{
    long result = SYS_kill, self = getpid();
    struct registers after;

    asm volatile("vmovdqu %3, %%ymm9; movq %4, %%mm3; syscall; vmovdqu %%ymm9, %1; movq %%mm3, %2; emms"
                 : "+a"(result), "=m"(after.ymm), "=m"(after.mm)
                 : "m"(held->ymm), "m"(held->mm), "D"(self), "S"(SIGSTOP)
                 : "rcx", "r11", "xmm9", "mm3");
    assert(result == 0 && !memcmp(&after, held, sizeof after));
    emit(&after, sizeof after);
}

static pid_t start(_Bool with_secret)
{
    struct registers held = { 0 };
    pid_t child = fork();

    if (child == 0) {
        if (with_secret) {
            read_secret(held.ymm + 8);
            memcpy(held.mm, held.ymm + 12, 8);
        }
        hold_while_stopped(&held);
        _exit(0);
    }
    assert(waitpid(child, NULL, WUNTRACED) == child);
    return child;
}

int main(void)
{
    pid_t children[2] = { start(0) };

    children[1] = start(1);
    for (int i = 0; i < 2; i++) {
        kill(children[i], SIGCONT);
        wait_for_success(children[i]);
    }
}

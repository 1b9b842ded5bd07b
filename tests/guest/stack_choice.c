/*
 * Prints whether its stack is wiped, after the steps in its arguments: `on` and `off` call prctl,
 * `fork` goes on in a child, `exec` starts the program again, and `carve` runs a coroutine on a
 * stack that lies within the program's own.
 */
#include "deadline.h"

#include <sys/prctl.h>
#include <ucontext.h>

static volatile uintptr_t dead_byte;

static __attribute__((noinline)) void leave_dead_byte(void)
{
    volatile char frame[16 * PAGE];

    frame[0] = 1;
    dead_byte = (uintptr_t)frame;
}

static void coroutine(void)
{
    sleep_deadlines(2);
}

static __attribute__((noinline)) void switch_to(char *stack, size_t size)
{
    ucontext_t here, there;

    getcontext(&there);
    there.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = size };
    there.uc_link = &here;
    makecontext(&there, coroutine, 0);
    assert(swapcontext(&here, &there) == 0);
}

int main(int count, char **steps)
{
    char carved[8 * PAGE];
    pid_t child;

    use_shortest_deadline();
    while (*++steps) {
        if (!strcmp(*steps, "on") || !strcmp(*steps, "off")) {
            assert(prctl(PR_SET_STACK_WIPE, !strcmp(*steps, "on"), 0, 0, 0) == 0);
        } else if (!strcmp(*steps, "carve")) {
            switch_to(carved, sizeof(carved));
        } else if (!strcmp(*steps, "exec")) {
            assert(execv("/proc/self/exe", steps) == 0);
        } else if (!strcmp(*steps, "fork") && (child = fork())) {
            wait_for_success(child);
            return 0;
        }
    }
    leave_dead_byte();
    sleep_deadlines(2);
    puts(*(volatile char *)dead_byte ? "kept" : "wiped");
}

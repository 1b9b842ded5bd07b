/* Workers that keep live data on stacks and in registers, beside dead frames for the kernel to wipe. */
#include "stress.h"

#include <sys/syscall.h>
#include <ucontext.h>

#define DEAD_BYTES (48 * PAGE)
#define COROUTINE_STACK (128 * PAGE)

static __attribute__((noinline)) uintptr_t leave_dead_frame(void)
{
    volatile char frame[DEAD_BYTES];
    volatile uintptr_t bottom = (uintptr_t)frame;

    for (size_t at = 0; at < DEAD_BYTES; at += PAGE)
        frame[at] = 1;
    return bottom;
}

/* Sleeps with a value at the far end of the red zone, and in a vector register. */
static void nap_with_red_zone(void)
{
    struct timespec time = nap_time();
    long call = SYS_nanosleep, on_stack, in_register;

    asm volatile("mov %3, -128(%%rsp); movq %3, %%xmm7; syscall; mov -128(%%rsp), %1; movq %%xmm7, %2"
                 : "+a"(call), "=&r"(on_stack), "=&r"(in_register)
                 : "r"(42L), "D"(&time), "S"(0L)
                 : "rcx", "r11", "xmm7", "memory");
    assert(on_stack == 42 && in_register == 42);
}

/* After each sleep it at once builds live frames where the dead one was. */
static __attribute__((noinline)) void descend(int depth)
{
    uint64_t locals[2 * PAGE / 8], seed = any_number();

    fill(locals, sizeof(locals), seed);
    if (depth % 8 == 4) {
        volatile char *dead = (char *)leave_dead_frame();

        nap_with_red_zone();
        if (!*dead)
            count_wiped_stack();
    }
    if (depth)
        descend(depth - 1);
    verify(locals, sizeof(locals), seed);
}

static void *use_stack(void *unused)
{
    descend(20);
    return NULL;
}

static void on_signal(int number, siginfo_t *information, void *context)
{
    descend(3);
    assert(information->si_signo == number);
}

/* A process of three threads is stopped, resumed and signalled at any moment. */
void stacks(void)
{
    pid_t child, ended;
    int status;

    handle(SIGCONT, on_signal);
    handle(SIGUSR1, on_signal);
    if ((child = fork()) == 0) {
        pthread_t first = start_thread(use_stack, NULL), second = start_thread(use_stack, NULL);

        use_stack(NULL);
        _exit(pthread_join(first, NULL) || pthread_join(second, NULL));
    }
    while ((ended = waitpid(child, &status, WNOHANG)) == 0) {
        kill(child, SIGSTOP);
        nap();
        kill(child, SIGCONT);
        nap();
        kill(child, SIGUSR1);
        nap();
    }
    assert(ended == child && status == 0);
}

static void *use_stack_briefly(void *unused)
{
    descend(4);
    return NULL;
}

/* The C library gives each thread the stack of one that has just ended, and vfork() borrows ours. */
void threads(void)
{
    pid_t child;

    for (int count = 0; count < 3; count++)
        assert(pthread_join(start_thread(use_stack_briefly, NULL), NULL) == 0);
    leave_dead_frame();
    nap();
    if ((child = vfork()) == 0) {
        descend(4);
        execl("/bin/true", "true", NULL);
        _exit(1);
    }
    wait_for_success(child);
}

static ucontext_t scheduler, contexts[2];

static void coroutine(int which)
{
    uint64_t locals[PAGE / 8];

    fill(locals, sizeof(locals), which);
    for (int turn = 0; turn < 2; turn++) {
        descend(4);
        swapcontext(&contexts[which], &scheduler);
        verify(locals, sizeof(locals), which);
    }
}

/* Two stacks share a mapping, so one's live frames lie below the other's stack pointer. */
static void *run_coroutines(void *unused)
{
    char *memory = map_pages(2 * COROUTINE_STACK, MAP_PRIVATE | MAP_STACK);

    for (int which = 0; which < 2; which++) {
        getcontext(&contexts[which]);
        contexts[which].uc_stack = (stack_t){ memory + which * COROUTINE_STACK, 0, COROUTINE_STACK };
        contexts[which].uc_link = &scheduler;
        makecontext(&contexts[which], (void (*)(void))coroutine, 1, which);
    }
    for (volatile int turn = 0; turn < 6; turn++)
        assert(swapcontext(&scheduler, &contexts[turn % 2]) == 0);
    munmap(memory, 2 * COROUTINE_STACK);
    return NULL;
}

void coroutines(void)
{
    if (any_number() % 2)
        run_coroutines(NULL);
    else
        assert(pthread_join(start_thread(run_coroutines, NULL), NULL) == 0);
}

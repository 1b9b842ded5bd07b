/* Correct programs that keep live data where a careless wipe would zero it. */
#include "deadline.h"

#include <arpa/inet.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define SS_AUTODISARM (1U << 31)
#define MARK 0x5a
#define DEAD_BYTES (6 * MIB)

/* Where a child's dead frame is, and how many signals it has handled. */
static volatile struct {
    char *bottom, *top;
    int handled;
} *shared;

static void mark(volatile char *bytes, size_t size)
{
    while (size--)
        bytes[size] = MARK;
}

static bool is_marked(volatile char *bytes, size_t size)
{
    while (size && bytes[size - 1] == MARK)
        size--;
    return size == 0;
}

/* The frame is so large that a wipe of it, from the bottom up, takes a while. */
static __attribute__((noinline)) void leave_dead_frame(void)
{
    volatile char frame[DEAD_BYTES];

    for (size_t at = 0; at < DEAD_BYTES; at += PAGE)
        frame[at] = MARK;
    shared->bottom = (char *)frame;
    shared->top = (char *)frame + DEAD_BYTES - 8 * PAGE;
}

static char peek(pid_t child, char *address)
{
    char byte;

    assert(process_vm_readv(child, &(struct iovec){ &byte, 1 }, 1, &(struct iovec){ address, 1 }, 1, 0) == 1);
    return byte;
}

static void count_signal(int number, siginfo_t *information, void *context)
{
    shared->handled++;
}

static void wait_for_stop(pid_t child)
{
    int status;

    assert(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
}

/* Returns a stopped child whose stack the kernel has begun to wipe, and has not finished. */
static pid_t child_in_mid_wipe(void)
{
    pid_t child;

    shared = map_pages(PAGE, MAP_SHARED);
    if ((child = fork()) == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        handle(SIGCONT, count_signal);
        for (;;) {
            leave_dead_frame();
            raise(SIGSTOP);
        }
    }
    for (int attempt = 0; attempt < 100; attempt++) {
        wait_for_stop(child);
        for (int polls = 0; peek(child, shared->bottom); polls++) {
            assert(polls < 100000);
            usleep(100);
        }
        if (peek(child, shared->top))
            return child;
        kill(child, SIGCONT);
    }
    assert(!"no wipe was caught in progress");
}

static void signal_frame(void)
{
    for (int round = 0; round < 3; round++) {
        pid_t child = child_in_mid_wipe();
        int handled = shared->handled;

        kill(child, SIGCONT);
        wait_for_stop(child);
        assert(shared->handled == handled + 1);
        kill(child, SIGKILL);
    }
}

/* A debugger puts the arguments of a call below the stack pointer. */
static void tracer(void)
{
    for (int round = 0; round < 3; round++) {
        pid_t child = child_in_mid_wipe();

        assert(ptrace(PTRACE_SEIZE, child, 0, 0) == 0);
        wait_for_stop(child);
        assert(ptrace(PTRACE_POKEDATA, child, shared->top, 42) == 0);
        sleep_deadlines(2);
        assert(peek(child, shared->top) == 42);
        kill(child, SIGKILL);
    }
}

static __attribute__((noinline, noreturn)) void outlive_parent(int report)
{
    char locals[4 * PAGE], is_intact;

    mark(locals, sizeof(locals));
    sleep_deadlines(2);
    kill(getppid(), SIGKILL);
    sleep_deadlines(1);
    is_intact = is_marked(locals, sizeof(locals));
    _exit(write(report, &is_intact, 1) != 1);
}

/* The child of vfork() runs below its parent's stack pointer, also once the parent is killed. */
static void killed_in_vfork(void)
{
    char is_intact;
    int ends[2];

    assert(pipe(ends) == 0);
    if (fork() == 0) {
        if (vfork() == 0)
            outlive_parent(ends[1]);
        _exit(1);
    }
    close(ends[1]);
    assert(read(ends[0], &is_intact, 1) == 1 && is_intact);
}

static void sleep_in_handler(int number)
{
    sleep_deadlines(3);
}

static __attribute__((noinline)) void raise_with_locals(void)
{
    char locals[PAGE];

    mark(locals, sizeof(locals));
    raise(SIGUSR1);
    assert(is_marked(locals, sizeof(locals)));
}

/* The kernel forgets such a signal stack while the handler runs, here above live frames. */
static void disarmed_signal_stack(void)
{
    char carved[16 * PAGE];
    stack_t stack = { .ss_sp = carved, .ss_size = sizeof(carved), .ss_flags = SS_AUTODISARM };
    struct sigaction action = { .sa_handler = sleep_in_handler, .sa_flags = SA_ONSTACK };

    assert(sigaltstack(&stack, NULL) == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
    raise_with_locals();
}

static void *supply_page_late(void *descriptor)
{
    int faults = (intptr_t)descriptor;
    char *page = map_pages(PAGE, MAP_PRIVATE);
    struct uffdio_copy copy = { .src = (uintptr_t)page, .len = PAGE };
    struct uffd_msg message;

    mark(page, PAGE);
    assert(read(faults, &message, sizeof(message)) == sizeof(message));
    sleep_deadlines(3);
    copy.dst = message.arg.pagefault.address & -PAGE;
    assert(ioctl(faults, UFFDIO_COPY, &copy) == 0);
    return NULL;
}

/* The send sleeps between its two pages, with the first one copied and in no packet yet. */
static void fault_within_send(void)
{
    struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    int faults = syscall(SYS_userfaultfd, 0);
    char *sent = map_pages(2 * PAGE, MAP_PRIVATE), received[2 * PAGE];
    struct uffdio_register range = { { (uintptr_t)sent + PAGE, PAGE }, UFFDIO_REGISTER_MODE_MISSING };
    pthread_t supplier;

    assert(bind(listener, (void *)&address, sizeof(address)) == 0 && listen(listener, 1) == 0);
    assert(getsockname(listener, (void *)&address, &(socklen_t){ sizeof(address) }) == 0);
    assert(connect(client, (void *)&address, sizeof(address)) == 0);
    assert(ioctl(faults, UFFDIO_API, &(struct uffdio_api){ UFFD_API }) == 0);
    assert(ioctl(faults, UFFDIO_REGISTER, &range) == 0);
    assert(pthread_create(&supplier, NULL, supply_page_late, (void *)(intptr_t)faults) == 0);

    mark(sent, PAGE);
    assert(write(client, sent, 2 * PAGE) == 2 * PAGE);
    assert(recv(accept(listener, NULL, NULL), received, 2 * PAGE, MSG_WAITALL) == 2 * PAGE);
    assert(is_marked(received, 2 * PAGE));
}

int main(void)
{
    use_shortest_deadline();
    assert(prctl(PR_SET_STACK_WIPE, 1, 0, 0, 0) == 0);
    return RUN_CASE(signal_frame) + RUN_CASE(tracer) + RUN_CASE(killed_in_vfork) +
           RUN_CASE(disarmed_signal_stack) + RUN_CASE(fault_within_send);
}

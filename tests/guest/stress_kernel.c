/* Works every path that secure deallocation touches, and checks each result. Needs swap. */
#include "guest.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <pty.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <termios.h>
#include <ucontext.h>

#define MIB (1 << 20)
#define PR_SET_STACK_WIPE 0x57495045
/* Several of the shortest deadlines. */
#define LONG_SLEEP_US 400000

static uint64_t pattern(uint64_t seed, size_t at)
{
    return (seed + at) * 0x9e3779b97f4a7c15 | 1;
}

/* Touches the first and last word of each `stride` bytes. */
static void fill(volatile void *memory, size_t size, size_t stride, uint64_t seed)
{
    volatile uint64_t *words = memory;

    for (size_t at = 0; at < size / 8; at += stride / 8)
        words[at] = words[at + stride / 8 - 1] = pattern(seed, at);
}

static void verify(volatile void *memory, size_t size, size_t stride, uint64_t seed)
{
    volatile uint64_t *words = memory;

    for (size_t at = 0; at < size / 8; at += stride / 8)
        assert(words[at] == pattern(seed, at) && words[at + stride / 8 - 1] == words[at]);
}

static void *fresh_pages(size_t size)
{
    uint64_t *words = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    assert(words != MAP_FAILED);
    for (size_t at = 0; at < size / 8; at += PAGE / 8) {
        /* A write, or the kernel would map its one page of zeros. */
        ((volatile uint64_t *)words)[at + 1] = 0;
        assert(words[at] == 0 && words[at + PAGE / 8 - 1] == 0);
    }
    return words;
}

static void swap(void)
{
    const size_t size = 120 * MIB;

    for (int round = 0; round < 2; round++) {
        void *memory = fresh_pages(size);

        fill(memory, size, PAGE, round);
        usleep(LONG_SLEEP_US);
        verify(memory, size, PAGE, round);
        munmap(memory, size);
    }
}

static void copy_on_write(void)
{
    const size_t size = 64 * PAGE;
    uint8_t *memory = fresh_pages(size);

    fill(memory, size, 64, 0);
    for (int round = 0; round < 100; round++) {
        pid_t child = fork();

        if (child == 0) {
            for (size_t at = 0; at < size; at += PAGE)
                memory[at + 16] = 1;
            verify(memory, size, 64, 0);
            _exit(0);
        }
        wait_for_success(child);
    }
}

static void read_fully(int from, void *to, size_t size, size_t piece)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = read(from, (char *)to + done, size - done < piece ? size - done : piece);

        assert(count > 0);
        done += count;
    }
}

/* In pieces that never line up with the buffers between, and with pauses for the daemons. */
static void stream(int to, int from, int blocks)
{
    static uint64_t block[3000];
    pid_t child = fork();

    for (int round = 0; round < blocks; round++) {
        if (child == 0) {
            fill(block, sizeof(block), 8, round);
            assert(write(to, block, sizeof(block)) == sizeof(block));
        } else {
            read_fully(from, block, sizeof(block), 1001);
            verify(block, sizeof(block), 8, round);
        }
        if (round % 16 == (child ? 0 : 8))
            usleep(LONG_SLEEP_US / 2);
    }
    if (child == 0)
        _exit(0);
    wait_for_success(child);
}

static void streams(void)
{
    struct sockaddr_in address = { AF_INET, htons(9), { htonl(INADDR_LOOPBACK) } };
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0), ends[2];
    struct termios raw = { 0 };

    assert(bind(listener, (void *)&address, sizeof(address)) == 0 && listen(listener, 1) == 0);
    assert(connect(client, (void *)&address, sizeof(address)) == 0);
    stream(client, accept(listener, NULL, NULL), 200);
    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    stream(ends[1], ends[0], 100);
    assert(pipe(ends) == 0);
    stream(ends[1], ends[0], 100);
    cfmakeraw(&raw);
    assert(openpty(&ends[0], &ends[1], NULL, &raw, NULL) == 0);
    stream(ends[0], ends[1], 10);
}

/* Two pipes share the page, so reading one must not wipe it. */
static void shared_pipe_page(void)
{
    uint64_t block[64];
    int first[2], second[2];

    fill(block, sizeof(block), 8, 7);
    assert(pipe(first) == 0 && pipe(second) == 0 && write(first[1], block, sizeof(block)) > 0);
    assert(tee(first[0], second[1], sizeof(block), 0) == sizeof(block));
    read_fully(first[0], block, sizeof(block), 100);
    read_fully(second[0], block, sizeof(block), 100);
    verify(block, sizeof(block), 8, 7);
}

static void *sleep_with_locals(void *unused)
{
    uint64_t locals[1024], left, request[2] = { 0, LONG_SLEEP_US * 1000 };
    long call = 35;

    fill(locals, sizeof(locals), 8, 1);
    /* nanosleep, with a value at the far end of the red zone. */
    asm volatile("movq $42, -128(%%rsp); syscall; mov -128(%%rsp), %1"
                 : "+a"(call), "=r"(left) : "D"(request), "S"(0) : "rcx", "r11", "memory");
    assert(left == 42);
    verify(locals, sizeof(locals), 8, 1);
    return unused;
}

static void coroutine(void)
{
    sleep_with_locals(NULL);
}

/* Runs on the upper half of `memory`, while the lower half is in use. */
static void on_own_stack(char *memory, size_t size)
{
    ucontext_t here, there;

    fill(memory, size / 2, 8, 2);
    getcontext(&there);
    there.uc_stack = (stack_t){ .ss_sp = memory + size / 2, .ss_size = size / 2 };
    there.uc_link = &here;
    makecontext(&there, coroutine, 0);
    swapcontext(&here, &there);
    verify(memory, size / 2, 8, 2);
}

static void on_signal(int number, siginfo_t *information, void *context)
{
    sleep_with_locals(NULL);
}

static void stacks(void)
{
    char carved[32 * PAGE] __attribute__((aligned(16)));
    stack_t alternate = { .ss_sp = carved + 16 * PAGE, .ss_size = 16 * PAGE };
    struct sigaction action = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK };
    pthread_t thread;

    assert(pthread_create(&thread, NULL, sleep_with_locals, NULL) == 0);
    sleep_with_locals(NULL);
    assert(pthread_join(thread, NULL) == 0);
    on_own_stack(malloc(sizeof(carved)), sizeof(carved));

    fill(carved, 16 * PAGE, 8, 3);
    assert(sigaltstack(&alternate, NULL) == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
    raise(SIGUSR1);
    verify(carved, 16 * PAGE, 8, 3);
    assert(sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL) == 0);

    assert(prctl(PR_SET_STACK_WIPE, 0, 0, 0, 0) == 0);
    on_own_stack(carved, sizeof(carved));
}

int main(void)
{
    void (*const parts[])(void) = { swap, copy_on_write, streams, shared_pipe_page, stacks };
    pid_t children[sizeof(parts) / sizeof(*parts)];

    for (size_t part = 0; part < sizeof(parts) / sizeof(*parts); part++) {
        if ((children[part] = fork()) == 0) {
            parts[part]();
            _exit(0);
        }
    }
    for (size_t part = 0; part < sizeof(parts) / sizeof(*parts); part++)
        wait_for_success(children[part]);
}

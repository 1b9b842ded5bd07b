/* What the stress's workers share. Each function that is declared here does one round of work. */
#include "deadline.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <time.h>

void stacks(void), threads(void), coroutines(void);
void forks(void), swap(void), pressure(void), huge_pages(void), hugetlb(void);
void tmpfs(void), ramfs(void), disk(void), kefence(void);
void pipes(void), unix_sockets(void), ptys(void), tcp(void);

/* Counts a dead frame that was found zeroed. */
void count_wiped_stack(void);

/* Safe in a signal handler and in any thread. */
static inline uint64_t any_number(void)
{
    return __builtin_ia32_rdtsc() * 0x9e3779b97f4a7c15 >> 20;
}

/* Up to a little more than a deadline, so that some sleeps end while a wipe is under way. */
static inline struct timespec nap_time(void)
{
    return (struct timespec){ 0, any_number() % (DEADLINE_US * 5 / 4) * 1000 };
}

static inline void nap(void)
{
    struct timespec time = nap_time();

    nanosleep(&time, NULL);
}

/* No byte of it is zero. */
static inline uint64_t pattern(uint64_t seed, size_t at)
{
    return (seed + at) * 0x9e3779b97f4a7c15 | 0x0101010101010101;
}

static inline void fill(volatile void *memory, size_t size, uint64_t seed)
{
    for (size_t at = 0; at < size / 8; at++)
        ((volatile uint64_t *)memory)[at] = pattern(seed, at);
}

static inline void expect_word(volatile void *memory, size_t at, uint64_t expected)
{
    uint64_t found = ((volatile uint64_t *)memory)[at];

    if (found != expected) {
        dprintf(STDOUT_FILENO, "corrupt: %p + %zu holds %#lx instead of %#lx\n", memory, at * 8, found, expected);
        abort();
    }
}

static inline void verify(volatile void *memory, size_t size, uint64_t seed)
{
    for (size_t at = 0; at < size / 8; at++)
        expect_word(memory, at, pattern(seed, at));
}

static inline void verify_zeros(volatile void *memory, size_t size)
{
    for (size_t at = 0; at < size / 8; at++)
        expect_word(memory, at, 0);
}

static inline pthread_t start_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;

    assert(pthread_create(&thread, NULL, function, argument) == 0);
    return thread;
}

static inline void write_file(const char *path, const char *text)
{
    int file = open(path, O_WRONLY);

    assert(write(file, text, strlen(text)) == (ssize_t)strlen(text) && close(file) == 0);
}

/* cases NAME: one use or misuse of the library. other_unit.c is a part of the program. */
#include <assert.h>
#include <errno.h>
#include <fenv.h>
#include <linger.h>
#include <pthread.h>
#include <shreds.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { POOLS = 20, THREADS = 20, ROUNDS = 5 };

int can_read_in_other_unit(const void *address);
int can_read(const void *address);
void call_unrecorded(void);

static long *counters[POOLS];

static void make_counters(void)
{
    for (int pool = 0; pool < POOLS; pool++) {
        shred_enter(pool);
        *(counters[pool] = spool_alloc(sizeof(long))) = pool;
        shred_exit();
    }
}

/* Each stays in its shred, so that the keys run out. */
static void *count(void *thread)
{
    for (int round = 0; round < ROUNDS; round++) {
        int pool = round == 0 ? (long)thread : ((long)thread + round) % 2 * 7;

        shred_enter(pool);
        usleep(2000);
        __atomic_fetch_add(counters[pool], 100, __ATOMIC_RELAXED);
        for (int other = 0; other < POOLS; other++)
            assert(can_read(shred_public(counters[other])) == (other == pool));
        shred_exit();
    }
    return NULL;
}

static void more_pools_than_keys(void)
{
    pthread_t threads[THREADS];

    make_counters();
    assert(!can_read_in_other_unit(shred_public(counters[0])));
    for (long i = 0; i < THREADS; i++)
        assert(!pthread_create(&threads[i], NULL, count, (void *)i));
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int pool = 0; pool < POOLS; pool++) {
        shred_enter(pool);
        assert(*counters[pool] == pool + 100 + (pool == 0 || pool == 7 ? 50 * THREADS * (ROUNDS - 1) : 0));
        shred_exit();
    }
}

static void child_starts_afresh(void)
{
    int status;

    make_counters();
    if (fork() == 0) {
        shred_enter(0);
        assert(spool_alloc(1) && !can_read(shred_public(counters[0])));
        shred_exit();
        _exit(0);
    }
    assert(wait(&status) > 0 && status == 0);
}

static void keeps_the_callers_state(void)
{
    volatile double before = 1.5;
    double kept = before * 3;

    fesetround(FE_UPWARD);
    shred_enter(0);
    char *large = spool_alloc(100000);
    assert(large && spool_alloc(1) != large);
    spool_free(large);
    assert(spool_alloc(70000) == large);
    assert(!spool_alloc(SIZE_MAX));
    shred_exit();
    assert(errno == ENOMEM && fegetround() == FE_UPWARD && kept == 4.5);
}

static void past_the_limit(void)
{
    assert(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 1 << 20, 1 << 20 }) && !setuid(1));
    shred_enter(0);
    assert(!spool_alloc(2 << 20) && spool_alloc(100));
    shred_exit();
}

static void secret(void)
{
    static char *key;

    shred_enter(0);
    char on_stack[16];
    key = spool_alloc(16);
    assert(read(0, key, 16) == 16);
    memcpy(on_stack, key, sizeof on_stack);
    __asm__ volatile("vbroadcasti128 (%0), %%ymm9; movq (%0), %%r11; movq (%0), %%mm3; emms"
                     : : "r"(shred_public(&on_stack[0])) : "xmm9", "r11", "memory");
    linger_snapshot("inside");
    shred_exit();
    linger_snapshot("outside");
    /* The pool loses its key. */
    for (int pool = 1; pool < POOLS; pool++) {
        shred_enter(pool);
        shred_exit();
    }
    linger_snapshot("keyless");
    shred_enter(0);
    spool_free(key);
    shred_exit();
}

static int twice(int value)
{
    return 2 * value;
}

static int (*volatile operation)(int) = twice;

static void good_call(void)
{
    shred_enter(0);
    assert(operation(2) == 4);
    shred_exit();
}

static void stray_call(void)
{
    operation = (int (*)(int))_exit;
    good_call();
}

static __attribute__((noinline)) void overwrite_return(void)
{
    ((void *volatile *)__builtin_frame_address(0))[1] = (void *)_exit;
}

static void stray_return(void)
{
    shred_enter(0);
    overwrite_return();
    shred_exit();
}

static void nested(void)
{
    shred_enter(0);
    can_read_in_other_unit(NULL);
    shred_exit();
}

static void free_twice(void)
{
    shred_enter(0);
    void *block = spool_alloc(1);
    spool_free(block);
    spool_free(block);
    shred_exit();
}

static void allocate_outside(void)
{
    spool_alloc(1);
}

static void traced(void)
{
    int status;

    if (fork() == 0) {
        assert(!ptrace(PTRACE_TRACEME, 0, 0, 0));
        good_call();
        _exit(0);
    }
    assert(wait(&status) > 0);
    exit(status != 0);
}

int main(int count, char **words)
{
#define CASE(name) if (!strcmp(words[1], #name)) return name(), 0
    CASE(more_pools_than_keys);
    CASE(child_starts_afresh);
    CASE(keeps_the_callers_state);
    CASE(past_the_limit);
    CASE(secret);
    CASE(good_call);
    CASE(stray_call);
    CASE(stray_return);
    CASE(nested);
    CASE(free_twice);
    CASE(allocate_outside);
    CASE(call_unrecorded);
    CASE(traced);
    return 2;
}

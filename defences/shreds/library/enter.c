/* SPDX-License-Identifier: MIT-0 */
/*
 * The plugin makes a function of all that lies between shred_enter and shred_exit, so one call
 * here enters the shred, runs it and leaves it.
 */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "library.h"

/* What the plugin records of a call, in read-only memory. Each field is an offset from itself. */
struct site {
    int32_t return_address, body, unit;
};

extern const struct site __start_shred_sites[] __attribute__((weak, visibility("hidden")));
extern const struct site __stop_shred_sites[] __attribute__((weak, visibility("hidden")));

__thread struct pool *shreds_current;

static void *follow(const int32_t *field)
{
    return (char *)field + *field;
}

static bool is_recorded(const struct site *site, const void *return_address)
{
    size_t offset = (uintptr_t)site - (uintptr_t)__start_shred_sites;

    return offset < (uintptr_t)__stop_shred_sites - (uintptr_t)__start_shred_sites && offset % sizeof *site == 0 &&
           follow(&site->return_address) == return_address;
}

/* This uses the raw system call, because glibc's wrapper never blocks glibc's two internal signals. */
static void set_blocked_signals(uint64_t blocked, uint64_t *before)
{
    if (syscall(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, before, sizeof blocked))
        shreds_fail("cannot block signals: %s", strerror(errno));
}

static struct stack *take_stack(struct pool *pool)
{
    struct stack *stack = pool->idle_stacks;

    if (stack) {
        pool->idle_stacks = stack->next;
        return stack;
    }
    char *shadow = shreds_grow(pool, SHRED_STACK_BYTES, 2);
    if (!shadow || !(stack = malloc(sizeof *stack)))
        shreds_fail("cannot make a private stack: %s; pools count against `ulimit -l`", strerror(errno));
    stack->top = shadow + SHRED_SHADOW_DISTANCE + SHRED_STACK_BYTES;
    return stack;
}

void shred_enter(unsigned number, void *frame, const struct site *site)
{
    if (!is_recorded(site, __builtin_return_address(0)))
        shreds_fail("shred_enter was called from a place that the compiler's plugin has not recorded");
    if (shreds_current)
        shreds_fail("shred_enter was called inside a shred");

    int cancel_state, callers_errno = errno;
    uint64_t blocked;
    set_blocked_signals(~0ULL, &blocked);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    shreds_lock();
    struct pool *pool = shreds_current = shreds_take_pool(follow(&site->unit), number);
    struct stack *stack = take_stack(pool);
    shreds_unlock();
    errno = callers_errno;

    pkey_set(pool->key, 0);
    shreds_switch(frame, follow(&site->body), stack->top);
    pkey_set(pool->key, PKEY_DISABLE_ACCESS);

    shreds_lock();
    stack->next = pool->idle_stacks;
    pool->idle_stacks = stack;
    shreds_give_pool_back(pool);
    shreds_current = NULL;
    shreds_unlock();
    set_blocked_signals(blocked, NULL);
    pthread_setcancelstate(cancel_state, NULL);
}

/* The plugin removes every call to this function, so it runs only in code that was compiled without the plugin. */
void shred_exit(void)
{
    shreds_fail("shred_exit was called from code that the compiler's plugin has not seen");
}

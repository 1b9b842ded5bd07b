/* SPDX-License-Identifier: MIT-0 */
/* The pools of a process, and the few protection keys that they share. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "library.h"

/* From the kernel patch in ../../untraceable. */
#define PR_SET_UNTRACEABLE 0x53485244

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t a_pool_is_idle = PTHREAD_COND_INITIALIZER;
static struct pool *pools;
static uint64_t entries;
static unsigned waiting_threads;

void shreds_lock(void)
{
    pthread_mutex_lock(&lock);
}

void shreds_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void forget_parents_pools(void)
{
    for (; pools; pools = pools->next) {
        shreds_block_addresses(pools);
        if (pools->key != NO_KEY)
            pkey_free(pools->key);
    }
    pthread_cond_init(&a_pool_is_idle, NULL);
    waiting_threads = 0;
    shreds_unlock();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(shreds_lock, shreds_unlock, forget_parents_pools);
}

/* A tracer or a core dump would get the registers of a shred. */
static void hide_registers(void)
{
    if (prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L))
        shreds_fail("cannot turn core dumps off: %s", strerror(errno));
    if (prctl(PR_SET_UNTRACEABLE, 1L, 0L, 0L, 0L) && errno == EBUSY)
        shreds_fail("this process is being traced");
}

static struct pool *find_or_add(const void *unit, unsigned number)
{
    struct pool *pool;

    for (pool = pools; pool; pool = pool->next) {
        if (pool->unit == unit && pool->number == number)
            return pool;
    }
    hide_registers();
    if (!(pool = malloc(sizeof *pool)))
        shreds_fail("out of memory");
    *pool = (struct pool){ .next = pools, .unit = unit, .number = number, .key = NO_KEY };
    return pools = pool;
}

/* Takes the key of the pool that has been idle for longest. Returns NO_KEY if every pool with a key is in use. */
static int take_idle_key(void)
{
    struct pool *oldest = NULL;
    bool has_keys = false;

    for (struct pool *pool = pools; pool; pool = pool->next) {
        if (pool->key == NO_KEY)
            continue;
        has_keys = true;
        if (!pool->running_shreds && (!oldest || pool->last_entered < oldest->last_entered))
            oldest = pool;
    }
    if (!has_keys)
        shreds_fail("no protection key is to be had: the CPU and the kernel must have them (`ospke` in "
                    "/proc/cpuinfo), and the program must leave one free");
    if (!oldest)
        return NO_KEY;
    int key = oldest->key;
    oldest->key = NO_KEY;
    shreds_protect(oldest);
    return key;
}

struct pool *shreds_take_pool(const void *unit, unsigned number)
{
    struct pool *pool = find_or_add(unit, number);

    while (pool->key == NO_KEY) {
        int key = pkey_alloc(0, PKEY_DISABLE_ACCESS);

        pool->key = key >= 0 ? key : take_idle_key();
        if (pool->key == NO_KEY) {
            waiting_threads++;
            pthread_cond_wait(&a_pool_is_idle, &lock);
            waiting_threads--;
        } else {
            shreds_protect(pool);
        }
    }
    pool->running_shreds++;
    pool->last_entered = ++entries;
    return pool;
}

void shreds_give_pool_back(struct pool *pool)
{
    if (--pool->running_shreds == 0 && waiting_threads)
        pthread_cond_broadcast(&a_pool_is_idle);
}

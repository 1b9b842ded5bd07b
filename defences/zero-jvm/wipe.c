/* SPDX-License-Identifier: MIT-0 */
/*
 * Zeroes ranges of memory, using the cores that are idle during a collection pause. Only the JVM's
 * own thread adds ranges.
 */
#include <immintrin.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "zero-jvm.h"

enum { LINE = 64, PAGE = 4096, PIECE = 1 << 20, MOST_PIECES = 4096 };
/* A smaller amount is zeroed faster than another thread can wake up. */
enum { WORTH_SHARING = 4 * PIECE };
/* This amount would not fit in the CPU cache, and non-temporal stores zero it twice as fast. */
enum { WORTH_STREAMING = 16 * PIECE };

struct piece {
    char *start, *end;
    bool may_be_clean;
};

static struct piece pieces[MOST_PIECES];
static size_t added, added_bytes;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER, is_done = PTHREAD_COND_INITIALIZER;
static size_t untaken, unfinished;

static void zero_dirty_pages(char *start, char *end)
{
    static const char zeros[PAGE];

    for (size_t size; start < end; start += size) {
        size = LEAST((size_t)(end - start), PAGE - (uintptr_t)start % PAGE);
        if (memcmp(start, zeros, size) != 0)
            memset(start, 0, size);
    }
}

__attribute__((target("avx"))) static void stream_zeros(char *start, char *end)
{
    size_t head = LEAST((size_t)(end - start), -(uintptr_t)start % LINE);

    memset(start, 0, head);
    for (start += head; end - start >= LINE; start += LINE) {
        _mm256_stream_si256((__m256i *)start, _mm256_setzero_si256());
        _mm256_stream_si256((__m256i *)start + 1, _mm256_setzero_si256());
    }
    memset(start, 0, end - start);
    /* The lock does not order non-temporal stores, and a late one would overwrite a new object. */
    _mm_sfence();
}

/*
 * The lock is held on entry and on return. Pieces are zeroed in reverse order, so that allocation
 * resumes in memory that is still in the CPU cache.
 */
static void take_pieces(void)
{
    while (untaken) {
        struct piece piece = pieces[--untaken];
        bool streams = added_bytes >= WORTH_STREAMING && __builtin_cpu_supports("avx");

        pthread_mutex_unlock(&lock);
        if (piece.may_be_clean)
            zero_dirty_pages(piece.start, piece.end);
        else if (streams)
            stream_zeros(piece.start, piece.end);
        else
            memset(piece.start, 0, piece.end - piece.start);
        pthread_mutex_lock(&lock);
        if (--unfinished == 0)
            pthread_cond_signal(&is_done);
    }
}

static void *help(void *unused __attribute__((unused)))
{
    pthread_setname_np(pthread_self(), "zero-jvm");
    pthread_mutex_lock(&lock);
    for (;;) {
        pthread_cond_wait(&has_work, &lock);
        take_pieces();
    }
    return NULL;
}

void start_wiping_threads(int count)
{
    sigset_t all, before;
    pthread_t thread;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    /* If a thread cannot be started, wiping only takes longer. */
    while (count-- > 0 && pthread_create(&thread, NULL, help, NULL) == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void finish_wiping(void)
{
    pthread_mutex_lock(&lock);
    untaken = unfinished = added;
    if (added_bytes >= WORTH_SHARING)
        pthread_cond_broadcast(&has_work);
    take_pieces();
    while (unfinished)
        pthread_cond_wait(&is_done, &lock);
    added = added_bytes = 0;
    pthread_mutex_unlock(&lock);
}

static void add(char *start, char *end, bool may_be_clean)
{
    for (size_t size; start < end; start += size) {
        if (added == MOST_PIECES)
            finish_wiping();
        size = LEAST(end - start, PIECE);
        pieces[added++] = (struct piece){ start, start + size, may_be_clean };
        added_bytes += size;
    }
}

void wipe(char *start, char *end)
{
    add(start, end, false);
}

void wipe_if_dirty(char *start, char *end)
{
    add(start, end, true);
}

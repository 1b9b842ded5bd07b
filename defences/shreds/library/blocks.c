/* SPDX-License-Identifier: MIT-0 */
/* spool_alloc and spool_free. They keep a list of free blocks for each power of two. */
#include <errno.h>
#include <string.h>

#include "library.h"

enum { LEAST_BLOCK = 16, LEAST_GROWTH = 4 * SHRED_PAGE };

struct block {
    /* A block in use points at itself, so that an invalid free or a double free is detected. */
    struct block *next_free;
    size_t size_class;
};

static size_t size_of(size_t size_class)
{
    return (size_t)LEAST_BLOCK << size_class;
}

static struct pool *own_pool(const char *caller)
{
    if (!shreds_current)
        shreds_fail("%s was called outside a shred", caller);
    return shreds_current;
}

static struct block *carve(struct pool *pool, size_t size)
{
    if ((size_t)(pool->unused_end - pool->unused) < size) {
        size_t growth = size < LEAST_GROWTH ? LEAST_GROWTH : (size + SHRED_PAGE - 1) & -SHRED_PAGE;
        char *start = shreds_grow(pool, growth, 1);

        if (!start)
            return NULL;
        pool->unused = start;
        pool->unused_end = start + growth;
    }
    pool->unused += size;
    return (struct block *)(pool->unused - size);
}

void *spool_alloc(size_t size)
{
    struct pool *pool = own_pool(__func__);
    size_t size_class = 0;

    if (size > size_of(SIZE_CLASSES - 1)) {
        errno = ENOMEM;
        return NULL;
    }
    while (size_of(size_class) < size)
        size_class++;

    shreds_lock();
    struct block *block = pool->free_blocks[size_class];
    if (block)
        pool->free_blocks[size_class] = block->next_free;
    else
        block = carve(pool, sizeof *block + size_of(size_class));
    if (block)
        *block = (struct block){ .next_free = block, .size_class = size_class };
    shreds_unlock();
    return block ? block + 1 : NULL;
}

static bool is_in_use(const struct pool *pool, const struct block *block)
{
    for (const struct segment *segment = pool->segments; segment; segment = segment->next) {
        if ((uintptr_t)block - (uintptr_t)segment->start < segment->size - sizeof *block)
            return block->next_free == block && block->size_class < SIZE_CLASSES;
    }
    return false;
}

void spool_free(void *start)
{
    struct pool *pool = own_pool(__func__);

    if (!start)
        return;
    struct block *block = (struct block *)start - 1;
    shreds_lock();
    if (!is_in_use(pool, block))
        shreds_fail("spool_free was given what is no block in use of this pool");
    explicit_bzero(start, size_of(block->size_class));
    block->next_free = pool->free_blocks[block->size_class];
    pool->free_blocks[block->size_class] = block;
    shreds_unlock();
}

/* SPDX-License-Identifier: MIT-0 */
/*
 * Preloaded, this zeroes every block that a glibc program frees or reallocates. glibc's own frees
 * and C++'s delete come through here too. See docs/layers.md.
 */
#define _GNU_SOURCE
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/single_threaded.h>
#include <unistd.h>

extern void __libc_free(void *block);
extern void *__libc_malloc(size_t size);
extern void *__libc_realloc(void *block, size_t size);

/* The word before a block is its chunk's size, with these flags. */
enum { PREVIOUS_IN_USE = 1, IS_MMAPPED = 2, OTHER_ARENA = 4, FLAGS = 7 };
enum { WORD = sizeof(size_t), LEAST_CHUNK = 4 * WORD, PAGE = 4096 };

static inline size_t header(const char *block)
{
    return *(const size_t *)(block - WORD);
}

static inline size_t chunk_size(const char *block)
{
    return header(block) & ~(size_t)FLAGS;
}

/* glibc's own checks come first, lest a bad pointer be wiped at length before it is refused. */
static inline size_t usable_size(char *block)
{
    return chunk_size(block) <= PAGE ? chunk_size(block) - WORD : malloc_usable_size(block);
}

void free(void *block)
{
    /* A chunk with a mapping of its own is unmapped at once, and is the kernel's to zero. */
    if (block && !(header(block) & IS_MMAPPED))
        memset(block, 0, usable_size(block));
    __libc_free(block);
}

/* Whether glibc is sure to grow the block into its neighbour. Another thread could take that. */
static bool grows_in_place(char *block, size_t size)
{
    char *next = block + chunk_size(block), *after = next + chunk_size(next);
    size_t together = chunk_size(block) + chunk_size(next);

    if (!__libc_single_threaded || header(block) & OTHER_ARENA || together < 2 * LEAST_CHUNK ||
        size > together - 2 * LEAST_CHUNK)
        return false;
    /* The top chunk reaches the break, and has no header after it. */
    return after - 2 * WORD == sbrk(0) || (after < (char *)sbrk(0) && !(header(after) & PREVIOUS_IN_USE));
}

void *realloc(void *block, size_t size)
{
    if (!block)
        return __libc_malloc(size);
    if (size == 0) {
        free(block);
        return NULL;
    }

    size_t usable = malloc_usable_size(block);
    if (size <= usable) {
        /* Of a mapping, only the rest of the last page stays. */
        size_t to_page_end = -((uintptr_t)block + size) % PAGE;
        bool is_mmapped = header(block) & IS_MMAPPED;

        memset((char *)block + size, 0, is_mmapped ? to_page_end : usable - size);
        return __libc_realloc(block, size);
    }
    if (header(block) & IS_MMAPPED || grows_in_place(block, size))
        return __libc_realloc(block, size);

    void *moved = __libc_malloc(size);
    if (moved) {
        memcpy(moved, block, usable);
        free(block);
    }
    return moved;
}

/* SPDX-License-Identifier: MIT-0 */
/*
 * When preloaded, this library zeroes every block that a glibc program frees or reallocates. glibc's
 * own calls to free, and C++'s delete, come through here too. See docs/layers.md.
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

/*
 * A large size is checked by glibc first, so that a bad pointer cannot cause a long wipe before
 * glibc rejects it.
 */
static inline size_t usable_size(char *block)
{
    return chunk_size(block) <= PAGE ? chunk_size(block) - WORD : malloc_usable_size(block);
}

void free(void *block)
{
    /* A chunk that has its own mapping is unmapped at once, so zeroing it is left to the kernel. */
    if (block && !(header(block) & IS_MMAPPED))
        memset(block, 0, usable_size(block));
    __libc_free(block);
}

/*
 * Whether glibc is certain to grow the block into the free chunk after it. With several threads it
 * is never certain, because another thread could take that chunk first.
 */
static bool grows_in_place(char *block, size_t size)
{
    char *next = block + chunk_size(block), *after = next + chunk_size(next);
    size_t together = chunk_size(block) + chunk_size(next);

    if (!__libc_single_threaded || header(block) & OTHER_ARENA || together < 2 * LEAST_CHUNK ||
        size > together - 2 * LEAST_CHUNK)
        return false;
    /* The top chunk ends at the program break, so there is no header after it to read. */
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
        /*
         * When a mapped chunk shrinks, only the rest of its last page stays mapped and needs
         * zeroing.
         */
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

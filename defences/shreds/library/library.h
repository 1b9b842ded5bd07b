/* SPDX-License-Identifier: MIT-0 */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../layout.h"

#define SIZE_CLASSES 27
#define NO_KEY (-1)

struct segment {
    struct segment *next;
    char *start;
    size_t size;
};

struct stack {
    struct stack *next;
    char *top;
};

struct pool {
    struct pool *next;
    /* A pool is identified by an address that stands for a source file, and by the number given to shred_enter. */
    const void *unit;
    unsigned number;
    /* The pool's protection key. While it has none, its pages are PROT_NONE. */
    int key;
    unsigned running_shreds;
    uint64_t last_entered;
    struct segment *segments;
    struct stack *idle_stacks;
    char *unused, *unused_end;
    struct block *free_blocks[SIZE_CLASSES];
};

/* The pool of the shred that this thread is in. */
extern __thread struct pool *shreds_current __attribute__((tls_model("initial-exec")));

_Noreturn void shreds_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* One lock guards every pool. */
void shreds_lock(void);
void shreds_unlock(void);

/* A pool keeps its protection key until every call that took the pool has given it back. */
struct pool *shreds_take_pool(const void *unit, unsigned number);
void shreds_give_pool_back(struct pool *pool);

/* Adds `count` segments of `size` bytes between guard pages. Returns the first, or NULL with errno set. */
char *shreds_grow(struct pool *pool, size_t size, int count);
void shreds_protect(const struct pool *pool);
/* Reserves the pool's addresses in a forked child, which inherits none of the pool's pages. */
void shreds_block_addresses(const struct pool *pool);

/* Calls `body` on the private stack that ends at `top`, and then clears the registers. */
void shreds_switch(void *frame, void (*body)(void *frame), char *top);

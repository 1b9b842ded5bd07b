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
    /* An address that stands for a source file, and the number that it gave. */
    const void *unit;
    unsigned number;
    /* Without a key, its pages are PROT_NONE. */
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

/* The pool has a key until as many calls give it back. */
struct pool *shreds_take_pool(const void *unit, unsigned number);
void shreds_give_pool_back(struct pool *pool);

/* `count` stretches of `size` bytes between guard pages. The first, or NULL with errno set. */
char *shreds_grow(struct pool *pool, size_t size, int count);
void shreds_protect(const struct pool *pool);
/* For a forked child, which has none of the pool's pages. */
void shreds_block_addresses(const struct pool *pool);

/* Calls `body` on the stack, and then clears the registers. */
void shreds_switch(void *frame, void (*body)(void *frame), char *top);

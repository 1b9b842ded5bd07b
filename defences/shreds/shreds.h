/* SPDX-License-Identifier: MIT-0 */
/*
 * A shred is a stretch of one thread's execution that alone can reach a private pool of memory.
 * Compile and link with shred-cc. See docs/shreds.md.
 */
#ifndef SHREDS_H
#define SHREDS_H

#include <stddef.h>

#ifdef SHREDS_OFF /* The same program, with no protection at all. */

#include <stdlib.h>
#define shred_enter(pool) ((void)(pool))
#define shred_exit() ((void)0)
#define spool_alloc(size) malloc(size)
#define spool_free(block) free(block)
#define shred_public(value) (value)
#define SPOOL_FIELD

#elif defined __cplusplus
#error "shreds are for C"
#else

/* Shreds of one source file that give the same number share a pool. It ends the process if it fails. */
void shred_enter(unsigned pool);
void shred_exit(void);

/* Both only in a shred. The block is aligned to 16 bytes, or is NULL with errno set. */
void *spool_alloc(size_t size);
void spool_free(void *block);

/* A number that may leave the pool, or a pointer to data that may. */
#define shred_public(value)                             \
    __extension__({                                     \
        __auto_type shred_value_ = (value);             \
        __asm__("# shred_public" : "+r"(shred_value_)); \
        shred_value_;                                   \
    })

/* Marks a field of an ordinary structure that points into a pool. */
#ifdef __clang__
#define SPOOL_FIELD __attribute__((annotate("spool")))
#else
#define SPOOL_FIELD
#endif

#ifdef SHREDS_WARN_ONLY /* Flows out of a pool are warnings. */
__attribute__((used)) static const char shreds_warn_only;
#endif

#endif
#endif

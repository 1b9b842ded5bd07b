/* SPDX-License-Identifier: MIT-0 */
/*
 * Tells linger of the secrets that a program makes. On real hardware each call is a no-op.
 * A name has 1 to 64 letters, digits, `_` and `-`.
 */
#ifndef LINGER_H
#define LINGER_H

#include <stddef.h>
#include <stdint.h>

struct linger_request {
    uint64_t kind, address, size;
    /* One more than a name may have, so that linger can refuse one that is too long. */
    char name[65];
};

static __inline void linger_send_(uint64_t kind, const void *start, size_t size, const char *name)
{
    struct linger_request request = { 0, 0, 0, { 0 } };
    size_t i;

    request.kind = kind;
    request.address = (uintptr_t)start;
    request.size = size;
    for (i = 0; i < sizeof request.name && name[i]; i++)
        request.name[i] = name[i];
#if defined(__x86_64__) && defined(__GNUC__)
    __asm__ volatile("nopl 0x72676e6c(%%rax)" : : "a"(&request), "r"(start) : "memory");
#else
    (void)request;
#endif
}

/* From now on these bytes are the secret `name`. They do not change. */
static __inline void linger_taint(const void *start, size_t size, const char *name)
{
    linger_send_(1, start, size, name);
}

/* These bytes, such as a ciphertext, are no secret any more. */
static __inline void linger_declare_public(const void *start, size_t size)
{
    linger_send_(2, start, size, "");
}

/* Records all residue now. */
static __inline void linger_snapshot(const char *name)
{
    linger_send_(3, NULL, 0, name);
}

#endif

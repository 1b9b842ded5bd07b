/* SPDX-License-Identifier: MIT-0 */
/*
 * Lets a program tell linger about secrets that it creates, such as generated keys. Outside
 * linger these calls have no effect. A name is 1 to 64 letters, digits, `_` or `-`.
 */
#ifndef LINGER_H
#define LINGER_H

#include <stddef.h>
#include <stdint.h>

struct linger_request {
    uint64_t kind, address, size;
    /* The extra byte lets linger detect and reject a name that is too long. */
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

/* Starts tracking these bytes as the secret `name`. The call does not modify them. */
static __inline void linger_taint(const void *start, size_t size, const char *name)
{
    linger_send_(1, start, size, name);
}

/* Removes the taint from bytes that are safe to reveal, such as a ciphertext. */
static __inline void linger_declare_public(const void *start, size_t size)
{
    linger_send_(2, start, size, "");
}

/* Takes a snapshot called `name`, which records every copy of each secret at this point. */
static __inline void linger_snapshot(const char *name)
{
    linger_send_(3, NULL, 0, name);
}

#endif

/* Frees a copy of the secret that an inlined function has made. Tests strip it in various ways. */
#include "guest.h"

#include <stdlib.h>

static inline __attribute__((always_inline)) void copy_secret(volatile char *to, const char *from)
{
    for (int at = 0; at < SECRET_BYTES; at++)
        to[at] = from[at]; /* the copy */
}

static __attribute__((noinline)) void keep_secret(const char *secret)
{
    char *block = malloc(256);

    copy_secret(block + 64, secret);
    free(block); /* the release */
}

int main(void)
{
    static char secret[SECRET_BYTES];

    read_secret(secret);
    keep_secret(secret);
    explicit_bzero(secret, sizeof secret);
}

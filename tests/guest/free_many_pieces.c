/* Frees a block that holds more pieces of the secret than a play keeps, and then wipes them. */
#include "guest.h"
#include <malloc.h>
#include <stdlib.h>

#define PIECES 66000

int main(void)
{
    static volatile char secret[SECRET_BYTES];
    volatile char *block;

    assert(mallopt(M_MMAP_THRESHOLD, 1 << 24) && mallopt(M_TRIM_THRESHOLD, 1 << 24));
    block = calloc(PIECES, 4);
    read_secret((void *)secret);
    for (int piece = 0; piece < PIECES; piece++)
        block[4 * piece] = secret[0];
    free((void *)block);
    explicit_bzero(malloc(4 * PIECES), 4 * PIECES);
    explicit_bzero((void *)secret, SECRET_BYTES);
}

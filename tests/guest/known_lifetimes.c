/* Blocks whose lives are known by construction. A sleep of a second dwarfs all else. */
#include "guest.h"

#include <stdlib.h>

enum { SMALL = 512, LARGE = 1 << 20 };

#define SITE static __attribute__((noinline)) volatile char *

SITE reused(void) { return malloc(SMALL); }
SITE with_hole(void) { return malloc(SMALL); }
SITE never_written(void) { return calloc(100, 3); }
SITE aligned(void) { void *block; return posix_memalign(&block, 64, 40) ? NULL : block; }
SITE grown(volatile char *block) { return realloc((char *)block, 5000); }
SITE unmapped(void) { return malloc(LARGE); }

static void fill(volatile char *block, int start, int end)
{
    for (int i = start; i < end; i++)
        block[i] = 1;
}

int main(void)
{
    volatile char *block = reused(), *small = aligned(), *large = unmapped();

    /* glibc itself overwrites the first 16 bytes, so they are left out. */
    never_written();
    fill(block, 16, 416);
    fill(small, 0, 10);
    small = grown(small);
    fill(large, 0, LARGE);
    sleep(1);
    for (int i = 16; i < 416; i++)
        assert(block[i] == 1);
    sleep(2);
    free((char *)block);
    free((char *)large);
    sleep(4);
    assert(with_hole() == block);
    fill(block, 16, 316);
    /* The kernel zeroes the freed pages as it hands them out again. */
    fill(mmap(NULL, 64 * LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0), 0, 1);
    return 0;
}

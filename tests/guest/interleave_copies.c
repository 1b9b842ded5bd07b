/* Copies two copies of the secret at once, a word of each in turn, and keeps all four. */
#include "guest.h"

#define WORDS (SECRET_BYTES / 8)

static volatile uint64_t left[WORDS], right[WORDS];
static volatile uint64_t from_left[8], from_right[8];

__attribute__((noinline)) static void fill_left(const uint64_t *secret)
{
    for (int word = 0; word < WORDS; word++)
        left[word] = secret[word];
}

__attribute__((noinline)) static void fill_right(const uint64_t *secret)
{
    for (int word = 0; word < WORDS; word++)
        right[word] = secret[word];
}

/* Both loads come before both stores, so the last load with a tag is the wrong parent of one. */
__attribute__((noinline)) static void interleave(void)
{
    for (int word = 0; word < WORDS; word++) {
        uint64_t one = left[word], other = right[word];

        from_left[word] = one; /* The left one's line. */
        from_right[word] = other; /* The right one's line. */
    }
}

int main(void)
{
    uint64_t secret[WORDS];

    read_secret(secret);
    fill_left(secret);
    fill_right(secret);
    interleave();
    __asm__ volatile("int3");
}

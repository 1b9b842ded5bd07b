/* Writes out pieces of a secret of 5000 bytes, each followed by clean zeros. */
#include "guest.h"

#include <immintrin.h>
#include <stdlib.h>

static uint8_t secret[5000], pieces[7][512];

/* Each store is put together from several loads: first in vector registers, and then in a word. */
__attribute__((noinline, target("ssse3"))) static void every_other(uint8_t *to, const uint8_t *from)
{
    const __m128i even = _mm_set_epi64x(-1, 0x0e0c0a0806040200);
    /* By the time this byte is stored, a later load has had its tag too. */
    uint64_t word = ((volatile const uint8_t *)from)[254];

    for (int i = 0; i < 120; i += 16) {
        int at = i < 104 ? i : 104;
        __m128i low = _mm_shuffle_epi8(_mm_loadu_si128((const void *)(from + 2 * at)), even);
        __m128i high = _mm_shuffle_epi8(_mm_loadu_si128((const void *)(from + 2 * at + 16)), even);

        _mm_storeu_si128((void *)(to + at), _mm_unpacklo_epi64(low, high));
    }
    for (int i = 126; i >= 120; i--)
        word = word << 8 | ((volatile const uint8_t *)from)[2 * i];
    memcpy(to + 120, &word, sizeof word);
}

__attribute__((noinline)) static void reverse_in_place(volatile uint8_t *bytes, int size)
{
    for (int i = 0, j = size - 1; i < j; i++, j--) {
        uint8_t first = bytes[i], last = bytes[j];

        bytes[i] = last;
        bytes[j] = first;
    }
}

int main(int argument_count, char **arguments)
{
    for (size_t done = 0; done < sizeof secret;) {
        ssize_t count = read(STDIN_FILENO, secret + done, sizeof secret - done);

        assert(count > 0);
        done += count;
    }
    /* With an argument, it first makes that many loads, to use up the budget of the flow log. */
    for (int i = argument_count > 1 ? atoi(arguments[1]) : 0; i > 0; i--)
        (void)((volatile uint8_t *)secret)[i % 100];
    pieces[0][0] = secret[4321];
    memcpy(pieces[1], secret + 1000, 3);
    every_other(pieces[2], secret + 2000);
    memcpy(pieces[3], secret + 3000, 281);
    reverse_in_place(pieces[3], 281);
    for (int i = 0; i < 100; i++)
        pieces[4][i] = secret[4000 + i] ^ 0x80;
    pieces[5][0] = "0123456789abcdef"[secret[4999] >> 4];
    pieces[5][1] = "0123456789abcdef"[secret[4999] & 15];
    /* All of these have the same tag. */
    for (int i = 0; i < 20; i++)
        ((volatile uint8_t *)pieces[6])[i] = secret[5 + 70 * i];

    /* The child's write makes the kernel copy the page. */
    pid_t child = fork();

    if (child == 0) {
        ((volatile uint8_t *)pieces[6])[511] = 0;
        emit(pieces, sizeof pieces);
    } else {
        wait_for_success(child);
    }
    return 0;
}

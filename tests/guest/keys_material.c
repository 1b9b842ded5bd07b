/* Reads a key of 32 bytes in hex, and leaves it in several forms that do not spell it. */
#include "keys.h"

#define KEY_BYTES 32

static const char digits[] = "0123456789abcdef";
static volatile uint8_t key[KEY_BYTES];

static SEPARATE void decode(void)
{
    for (int at = 0; at < 2 * KEY_BYTES; at++)
        key[at / 2] = key[at / 2] << 4 | (strchr(digits, input[at]) - digits);
}

static SEPARATE void in_limbs(void)
{
    static volatile uint32_t limbs[9];

    for (int bit = 0; bit < 8 * KEY_BYTES; bit++)
        limbs[bit / 30] |= (uint32_t)(key[bit / 8] >> bit % 8 & 1) << bit % 30;
    leave(limbs, sizeof limbs);
}

static SEPARATE void in_a_pad(void)
{
    static volatile uint8_t pad[KEY_BYTES];

    for (int at = 0; at < KEY_BYTES; at++)
        pad[at] = key[at] ^ 0x36;
    leave(pad, sizeof pad);
}

/* Comparisons give clean results, so the bytes have no taint. */
static SEPARATE void decode_by_searching(volatile uint8_t *to)
{
    for (int at = 0; at < 2 * KEY_BYTES; at++) {
        int value = 0;

        while (digits[value] != input[at])
            value++;
        to[at / 2] = to[at / 2] << 4 | value;
    }
}

static SEPARATE void without_taint(void)
{
    volatile uint8_t *kept = calloc(1, KEY_BYTES), *freed = calloc(1, KEY_BYTES);

    decode_by_searching(kept);
    leave(kept, KEY_BYTES);
    decode_by_searching(freed);
    free_and_reuse(freed, KEY_BYTES);
}

int main(int argc, char **argv)
{
    begin(argc, argv);
    decode();
    in_limbs();
    in_a_pad();
    without_taint();
    wipe(key, sizeof key);
    end();
}

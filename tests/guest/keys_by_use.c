/* Derives values from a password. It uses some of them as AES keys, with no library that linger knows. */
#pragma GCC target("aes")
#include "keys.h"

#include <wmmintrin.h>

#define KEY_BYTES 16
#define ROUND_KEYS 11

/* This runs for long enough to make the flow log sample its stores. */
static SEPARATE void derive(volatile uint64_t *to, uint64_t salt)
{
    volatile uint64_t state = salt;

    for (size_t round = 0; round < 100000; round++)
        state = (state ^ state >> 29 ^ input[round % input_size]) * 0xbf58476d1ce4e5b9;
    to[0] = state;
    to[1] = (state ^ state >> 31) * 0x94d049bb133111eb;
}

static __m128i next_round_key(__m128i key, __m128i assist)
{
    key ^= _mm_slli_si128(key, 4);
    return key ^ _mm_slli_si128(key, 8) ^ _mm_shuffle_epi32(assist, 0xff);
}

#define ROUND_KEY(n, constant) \
    schedule[n] = next_round_key(schedule[n - 1], _mm_aeskeygenassist_si128(schedule[n - 1], constant))

static SEPARATE void expand(volatile __m128i *schedule, volatile uint64_t *key)
{
    schedule[0] = _mm_set_epi64x(key[1], key[0]);
    ROUND_KEY(1, 1), ROUND_KEY(2, 2), ROUND_KEY(3, 4), ROUND_KEY(4, 8), ROUND_KEY(5, 16);
    ROUND_KEY(6, 32), ROUND_KEY(7, 64), ROUND_KEY(8, 128), ROUND_KEY(9, 0x1b), ROUND_KEY(10, 0x36);
}

/* The ciphertext is left, and is harmless. */
static SEPARATE void encrypt_with(volatile uint64_t *key)
{
    static volatile __m128i schedule[ROUND_KEYS], ciphertext;

    expand(schedule, key);
    ciphertext = schedule[0];
    for (int round = 1; round < ROUND_KEYS - 1; round++)
        ciphertext = _mm_aesenc_si128(ciphertext, schedule[round]);
    ciphertext = _mm_aesenclast_si128(ciphertext, schedule[ROUND_KEYS - 1]);
    wipe(schedule, sizeof schedule);
}

static SEPARATE void keep_a_copy(volatile uint64_t *key)
{
    static volatile uint64_t copy[2];

    copy[0] = key[0];
    copy[1] = key[1];
    leave(copy, sizeof copy);
}

/* A copy is freed before anything shows that the value is a key. */
static SEPARATE void free_a_copy(volatile uint64_t *key)
{
    volatile uint64_t *copy = malloc(KEY_BYTES);

    copy[0] = key[0];
    copy[1] = key[1];
    free_and_reuse(copy, KEY_BYTES);
}

int main(int argc, char **argv)
{
    static volatile __m128i unused_schedule[ROUND_KEYS];
    volatile uint64_t key[2];
    static volatile uint64_t hash[2];

    begin(argc, argv);
    derive(hash, 1);

    derive(key, 2);
    free_a_copy(key);
    encrypt_with(key);
    keep_a_copy(key);

    /* No round of AES takes this key, so only its schedule shows it. */
    derive(key, 3);
    expand(unused_schedule, key);
    wipe(unused_schedule, KEY_BYTES);
    leave(unused_schedule, sizeof unused_schedule);
    wipe(key, sizeof key);
    end();
}

/*
 * Eleven round keys and eight blocks do not fit sixteen registers, so the compiler spills some to
 * the stack. They have no name there, and so no wipe. A round key is as good as the key.
 * flags: -maes
 * options: --at encrypt_and_wipe
 */
#include "example.h"

#include <wmmintrin.h>

enum { BATCHES = 4, BLOCKS = 8 };

static inline __m128i next_key(__m128i key, __m128i assist)
{
    for (int word = 0; word < 3; word++)
        key = _mm_xor_si128(key, _mm_slli_si128(key, 4)); /* leaks */
    return _mm_xor_si128(key, _mm_shuffle_epi32(assist, 0xff)); /* leaks */
}

#define NEXT(key, constant) next_key(key, _mm_aeskeygenassist_si128(key, constant))
#define EACH(step, key) _Pragma("GCC unroll 8") for (int i = 0; i < BLOCKS; i++) state[i] = step(state[i], key)

static __attribute__((noinline)) void encrypt_blocks(__m128i *data, const __m128i *key)
{
    __m128i k0 = *key, k1 = NEXT(k0, 1), k2 = NEXT(k1, 2), k3 = NEXT(k2, 4); /* leaks */
    __m128i k4 = NEXT(k3, 8), k5 = NEXT(k4, 16), k6 = NEXT(k5, 32); /* leaks */
    __m128i k7 = NEXT(k6, 64), k8 = NEXT(k7, 128), k9 = NEXT(k8, 27), k10 = NEXT(k9, 54); /* leaks */

    for (__m128i *state = data; state < data + BATCHES * BLOCKS; state += BLOCKS) {
        EACH(_mm_xor_si128, k0);
        EACH(_mm_aesenc_si128, k1);
        EACH(_mm_aesenc_si128, k2);
        EACH(_mm_aesenc_si128, k3);
        EACH(_mm_aesenc_si128, k4);
        EACH(_mm_aesenc_si128, k5);
        EACH(_mm_aesenc_si128, k6);
        EACH(_mm_aesenc_si128, k7);
        EACH(_mm_aesenc_si128, k8);
        EACH(_mm_aesenc_si128, k9);
        EACH(_mm_aesenclast_si128, k10);
    }
}

__attribute__((noinline)) void encrypt_and_wipe(__m128i *data)
{
    static __m128i key;

    READ_SECRET(&key);
    encrypt_blocks(data, &key);
    clear_registers();
#ifdef MENDED
    wipe_stack();
#endif
    explicit_bzero(&key, sizeof key);
    use(data);
}

int main(void)
{
    static __m128i data[BATCHES * BLOCKS];

    encrypt_and_wipe(data);
    return 0;
}

/* Uses two keys whose taint is easy to lose, with stand-ins for libraries, and leaves a piece of each. */
#include "keys.h"

static volatile uint64_t stored_twice[4], half_of_shared_secret[2], word_of_key;

SEPARATE void HMAC_Init_ex(void *context, volatile void *key, int size)
{
}

/* This is the result for the test's key and `peer`. Like that of Nettle's ladder, it has no taint. */
SEPARATE void nettle_curve25519_mul(volatile uint64_t *result, volatile void *key, const void *peer)
{
    static volatile uint64_t mask = 0x9e3779b97f4a7c15;

    result[0] = 0xdaa6d1084a403f02 ^ mask;
    result[1] = 0x38556b531894532b ^ mask;
}

/* `memcpy` does the same with the two ends of a short copy. */
static SEPARATE void store_twice(void)
{
    for (int pass = 0; pass < 2; pass++) {
        uint64_t state = 1;

        for (size_t at = 0; at < 4 * input_size; at++) {
            state = (state ^ state >> 29 ^ input[at % input_size]) * 0xbf58476d1ce4e5b9;
            if (at % input_size == input_size - 1)
                stored_twice[at / input_size] = state;
        }
    }
}

/* The key of a random generator may be tainted, and is left in both modes. */
SEPARATE void EVP_RAND_generate(void)
{
    static volatile uint64_t key[4];

    for (int at = 0; at < 4; at++)
        key[at] = (stored_twice[at] ^ stored_twice[at] >> 31) * 0x94d049bb133111eb;
    HMAC_Init_ex(NULL, key, sizeof key);
}

static SEPARATE void keep_a_word(void)
{
    word_of_key = stored_twice[1];
    leave(&word_of_key, sizeof word_of_key);
}

int main(int argc, char **argv)
{
    static volatile uint8_t private_key[32];
    const char peer[] = "Any 32 bytes are a peer's key...";

    begin(argc, argv);
    store_twice();
    HMAC_Init_ex(NULL, stored_twice, sizeof stored_twice);
    keep_a_word();
    EVP_RAND_generate();
    wipe(stored_twice, sizeof stored_twice);

    for (size_t at = 0; at < 2 * sizeof private_key; at++)
        private_key[at / 2] = private_key[at / 2] << 4 | ((input[at] & 15) + 9 * (input[at] >> 6));
    nettle_curve25519_mul(half_of_shared_secret, private_key, peer);
    wipe(private_key, sizeof private_key);
    leave(half_of_shared_secret, sizeof half_of_shared_secret);
    end();
}

/* Hands keys that it makes from a secret to stand-ins for OpenSSL's functions, and never wipes them. */
#include "guest.h"

struct parameter {
    const char *name;
    unsigned type;
    const void *data;
    size_t size, return_size;
};

struct cipher {
    int number, block_size, key_size, nonce_size;
};

static unsigned char secret[SECRET_BYTES], input_key[32], salt[32], cipher_key[24];

__attribute__((noipa)) void HMAC_Init_ex(void *context, const void *key, int size)
{
}

__attribute__((noipa)) void EVP_KDF_derive(void *context, void *out, size_t size,
                                           const struct parameter *parameters)
{
    HMAC_Init_ex(context, parameters[0].data, parameters[0].size);
}

__attribute__((noipa)) void EVP_CipherInit_ex(const struct cipher **context, const void *cipher,
                                              void *engine, const void *key)
{
}

static void derive(unsigned char *key, size_t size, uint64_t state)
{
    for (size_t i = 0; i < SECRET_BYTES + size; i++) {
        state = (state ^ secret[i % SECRET_BYTES]) * 0x9e3779b97f4a7c15;
        key[i % size] = state >> 56;
    }
}

int main(void)
{
    const struct cipher cipher = { .key_size = sizeof cipher_key }, *context = &cipher;
    const struct parameter parameters[] = {
        { .name = "salt", .data = salt, .size = sizeof salt },
        { .name = "key", .data = input_key, .size = sizeof input_key },
        { 0 },
    };

    read_secret(secret);
    derive(input_key, sizeof input_key, 1);
    derive(salt, sizeof salt, 2);
    derive(cipher_key, sizeof cipher_key, 3);
    explicit_bzero(secret, sizeof secret);
    EVP_KDF_derive(NULL, NULL, 0, parameters);
    EVP_CipherInit_ex(&context, NULL, NULL, cipher_key);
}

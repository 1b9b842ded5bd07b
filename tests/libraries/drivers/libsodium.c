/* libsodium. Keys and states live in memory from `sodium_malloc`, which the careless mode does not free. */
#include "driver.h"

#include <sodium.h>

static uint8_t *read_hex_key(void)
{
    uint8_t *key = sodium_malloc(KEY_SIZE);

    CHECK(!sodium_hex2bin(key, KEY_SIZE, (char *)read_input(), 2 * KEY_SIZE, NULL, NULL, NULL));
    wipe_input();
    return key;
}

static void seal_with_aes(uint8_t *key)
{
    crypto_aead_aes256gcm_state *state = sodium_malloc(sizeof *state);
    uint8_t sealed[MESSAGE_SIZE + TAG_SIZE];

    CHECK(crypto_aead_aes256gcm_is_available() && !crypto_aead_aes256gcm_beforenm(state, key));
    sodium_free(key);
    CHECK(!crypto_aead_aes256gcm_encrypt_afternm(sealed, NULL, MESSAGE, MESSAGE_SIZE, NULL, 0, NULL, NONCE, state));
    CLEAN_UP(sodium_free(state));
    print_hex(sealed, sizeof sealed);
}

static void aes_gcm(void)
{
    seal_with_aes(read_hex_key());
}

static void chacha20_poly1305(void)
{
    uint8_t *key = read_hex_key(), sealed[MESSAGE_SIZE + TAG_SIZE];

    CHECK(!crypto_aead_chacha20poly1305_ietf_encrypt(sealed, NULL, MESSAGE, MESSAGE_SIZE, NULL, 0, NULL, NONCE, key));
    CLEAN_UP(sodium_free(key));
    print_hex(sealed, sizeof sealed);
}

/* Finishing a tag wipes the state, so a program that makes many keeps a keyed state and copies it. */
static void hmac(void)
{
    crypto_auth_hmacsha256_state *keyed = sodium_malloc(sizeof *keyed), *state = sodium_malloc(sizeof *state);
    uint8_t tag[DIGEST_SIZE];

    crypto_auth_hmacsha256_init(keyed, read_input(), KEY_SIZE);
    wipe_input();
    *state = *keyed;
    crypto_auth_hmacsha256_update(state, MESSAGE, MESSAGE_SIZE);
    crypto_auth_hmacsha256_final(state, tag);
    sodium_free(state);
    CLEAN_UP(sodium_free(keyed));
    print_hex(tag, sizeof tag);
}

static void argon2(void)
{
    uint8_t *key = sodium_malloc(KEY_SIZE);

    read_input();
    CHECK(!crypto_pwhash(key, KEY_SIZE, (char *)input, input_size, SALT, 1, ARGON2_KIB << 10, crypto_pwhash_ALG_ARGON2ID13));
    wipe_input();
    seal_with_aes(key);
}

static void x25519(void)
{
    uint8_t *key = read_hex_key(), *shared = sodium_malloc(KEY_SIZE);

    CHECK(!crypto_scalarmult(shared, key, PEER));
    CLEAN_UP(sodium_free(key));
    seal_with_aes(shared);
}

static void ed25519(void)
{
    uint8_t *seed = read_hex_key(), *key = sodium_malloc(crypto_sign_SECRETKEYBYTES);
    uint8_t public[crypto_sign_PUBLICKEYBYTES], signature[crypto_sign_BYTES];

    CHECK(!crypto_sign_seed_keypair(public, key, seed));
    sodium_free(seed);
    CHECK(!crypto_sign_detached(signature, NULL, MESSAGE, MESSAGE_SIZE, key));
    CLEAN_UP(sodium_free(key));
    print_hex(signature, sizeof signature);
}

int main(int count, char **arguments)
{
    static const struct operation operations[] = {
        {"aes-gcm", aes_gcm}, {"chacha20-poly1305", chacha20_poly1305}, {"hmac", hmac}, {"argon2", argon2},
        {"x25519", x25519}, {"ed25519", ed25519}, {},
    };

    CHECK(sodium_init() >= 0);
    return drive(arguments, sodium_version_string(), operations);
}

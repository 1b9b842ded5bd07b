/*
 * Nettle. Its contexts and its keys for Curve25519 are the caller's memory, which only the careful
 * mode wipes. Keys that are made of GMP's numbers have `_clear` functions.
 */
#include "driver.h"

#include <nettle/chacha-poly1305.h>
#include <nettle/curve25519.h>
#include <nettle/ecc-curve.h>
#include <nettle/ecdsa.h>
#include <nettle/eddsa.h>
#include <nettle/gcm.h>
#include <nettle/hkdf.h>
#include <nettle/hmac.h>
#include <nettle/pbkdf2.h>
#include <nettle/rsa.h>
#include <nettle/version.h>
#include <sys/random.h>

#define WIPE(object) explicit_bzero(&(object), sizeof(object))

static uint8_t curve_key[KEY_SIZE], derived[KEY_SIZE], sealed[MESSAGE_SIZE + TAG_SIZE];

static void fill_randomly(void *unused, size_t size, uint8_t *bytes)
{
    CHECK(getrandom(bytes, size, 0) == (ssize_t)size);
}

static void seal_with_aes(uint8_t *key)
{
    static struct gcm_aes256_ctx context;

    gcm_aes256_set_key(&context, key);
    explicit_bzero(key, KEY_SIZE);
    wipe_input();
    gcm_aes256_set_iv(&context, NONCE_SIZE, NONCE);
    gcm_aes256_encrypt(&context, MESSAGE_SIZE, sealed, MESSAGE);
    gcm_aes256_digest(&context, TAG_SIZE, sealed + MESSAGE_SIZE);
    CLEAN_UP(WIPE(context));
    print_hex(sealed, sizeof sealed);
}

static void seal_with_chacha(uint8_t *key)
{
    static struct chacha_poly1305_ctx context;

    chacha_poly1305_set_key(&context, key);
    explicit_bzero(key, KEY_SIZE);
    wipe_input();
    chacha_poly1305_set_nonce(&context, NONCE);
    chacha_poly1305_encrypt(&context, MESSAGE_SIZE, sealed, MESSAGE);
    chacha_poly1305_digest(&context, TAG_SIZE, sealed + MESSAGE_SIZE);
    CLEAN_UP(WIPE(context));
    print_hex(sealed, sizeof sealed);
}

static void aes_gcm(void)
{
    seal_with_aes(read_hex());
}

static void chacha20_poly1305(void)
{
    seal_with_chacha(read_input());
}

static void hmac(void)
{
    static struct hmac_sha256_ctx context;
    uint8_t tag[DIGEST_SIZE];

    hmac_sha256_set_key(&context, KEY_SIZE, read_input());
    wipe_input();
    hmac_sha256_update(&context, MESSAGE_SIZE, MESSAGE);
    hmac_sha256_digest(&context, sizeof tag, tag);
    CLEAN_UP(WIPE(context));
    print_hex(tag, sizeof tag);
}

static void hkdf(void)
{
    nettle_hash_update_func *update = (nettle_hash_update_func *)hmac_sha256_update;
    nettle_hash_digest_func *digest = (nettle_hash_digest_func *)hmac_sha256_digest;
    struct hmac_sha256_ctx context;
    uint8_t extracted[DIGEST_SIZE];

    hmac_sha256_set_key(&context, SALT_SIZE, SALT);
    hkdf_extract(&context, update, digest, DIGEST_SIZE, KEY_SIZE, read_hex(), extracted);
    hmac_sha256_set_key(&context, sizeof extracted, extracted);
    hkdf_expand(&context, update, digest, DIGEST_SIZE, INFO_SIZE, INFO, KEY_SIZE, derived);
    WIPE(extracted);
    WIPE(context);
    seal_with_chacha(derived);
}

static void pbkdf2_sha256(void)
{
    read_input();
    pbkdf2_hmac_sha256(input_size, input, PBKDF2_ROUNDS, SALT_SIZE, SALT, KEY_SIZE, derived);
    seal_with_aes(derived);
}

static void x25519(void)
{
    read_hex_into(curve_key);
    curve25519_mul(derived, curve_key, PEER);
    CLEAN_UP(WIPE(curve_key));
    seal_with_aes(derived);
}

static void ed25519(void)
{
    uint8_t public[ED25519_KEY_SIZE], signature[ED25519_SIGNATURE_SIZE];

    read_hex_into(curve_key);
    wipe_input();
    ed25519_sha512_public_key(public, curve_key);
    ed25519_sha512_sign(public, curve_key, MESSAGE_SIZE, MESSAGE, signature);
    CLEAN_UP(WIPE(curve_key));
    print_hex(signature, sizeof signature);
}

static const uint8_t *digest_of_message(void)
{
    static uint8_t digest[DIGEST_SIZE];
    struct sha256_ctx context;

    sha256_init(&context);
    sha256_update(&context, MESSAGE_SIZE, MESSAGE);
    sha256_digest(&context, sizeof digest, digest);
    return digest;
}

static void print_number(const mpz_t number, size_t size)
{
    uint8_t bytes[SIGNATURE_ROOM];

    nettle_mpz_get_str_256(size, bytes, number);
    print_hex(bytes, size);
}

static void ecdsa(void)
{
    struct dsa_signature signature;
    struct ecc_scalar key;
    mpz_t number;

    nettle_mpz_init_set_str_256_u(number, KEY_SIZE, read_hex());
    wipe_input();
    ecc_scalar_init(&key, nettle_get_secp_256r1());
    CHECK(ecc_scalar_set(&key, number));
    explicit_bzero(mpz_limbs_modify(number, KEY_SIZE / sizeof(mp_limb_t)), KEY_SIZE);
    mpz_clear(number);
    dsa_signature_init(&signature);
    ecdsa_sign(&key, NULL, fill_randomly, DIGEST_SIZE, digest_of_message(), &signature);
    CLEAN_UP(ecc_scalar_clear(&key));
    print_number(signature.r, KEY_SIZE);
    print_number(signature.s, KEY_SIZE);
}

static void rsa(void)
{
    struct rsa_public_key public;
    struct rsa_private_key key;
    mpz_t signature;

    rsa_public_key_init(&public);
    rsa_private_key_init(&key);
    mpz_init(signature);
    CHECK(rsa_keypair_from_der(&public, &key, 0, read_pem_as_der(), decoded));
    wipe_input();
    CHECK(rsa_sha256_sign_digest_tr(&public, &key, NULL, fill_randomly, digest_of_message(), signature));
    CLEAN_UP(rsa_private_key_clear(&key));
    print_number(signature, public.size);
}

int main(int count, char **arguments)
{
    static const struct operation operations[] = {
        {"aes-gcm", aes_gcm}, {"chacha20-poly1305", chacha20_poly1305}, {"hmac", hmac}, {"hkdf", hkdf},
        {"pbkdf2", pbkdf2_sha256}, {"x25519", x25519}, {"ed25519", ed25519}, {"ecdsa", ecdsa}, {"rsa", rsa}, {},
    };
    char version[32];

    snprintf(version, sizeof version, "%d.%d", nettle_version_major(), nettle_version_minor());
    return drive(arguments, version, operations);
}

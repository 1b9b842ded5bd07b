/* Mbed TLS 2 or 3. The careless mode leaves out the `_free` functions. */
#include "driver.h"

#include <mbedtls/chachapoly.h>
#include <mbedtls/ecdh.h>
#include <mbedtls/gcm.h>
#include <mbedtls/hkdf.h>
#include <mbedtls/pk.h>
#include <mbedtls/pkcs5.h>
#include <mbedtls/platform_util.h>
#include <mbedtls/version.h>
#include <sys/random.h>

#define SHA256 mbedtls_md_info_from_type(MBEDTLS_MD_SHA256)

static uint8_t derived[KEY_SIZE], sealed[MESSAGE_SIZE + TAG_SIZE];

static int fill_randomly(void *unused, unsigned char *bytes, size_t size)
{
    return getrandom(bytes, size, 0) != (ssize_t)size;
}

static void seal_with_aes(uint8_t *key)
{
    static mbedtls_gcm_context context;

    mbedtls_gcm_init(&context);
    CHECK(!mbedtls_gcm_setkey(&context, MBEDTLS_CIPHER_ID_AES, key, 8 * KEY_SIZE));
    mbedtls_platform_zeroize(key, KEY_SIZE);
    wipe_input();
    CHECK(!mbedtls_gcm_crypt_and_tag(&context, MBEDTLS_GCM_ENCRYPT, MESSAGE_SIZE, NONCE, NONCE_SIZE, NULL, 0, MESSAGE,
                                     sealed, TAG_SIZE, sealed + MESSAGE_SIZE));
    CLEAN_UP(mbedtls_gcm_free(&context));
    print_hex(sealed, sizeof sealed);
}

static void seal_with_chacha(uint8_t *key)
{
    static mbedtls_chachapoly_context context;

    mbedtls_chachapoly_init(&context);
    CHECK(!mbedtls_chachapoly_setkey(&context, key));
    mbedtls_platform_zeroize(key, KEY_SIZE);
    wipe_input();
    CHECK(!mbedtls_chachapoly_encrypt_and_tag(&context, MESSAGE_SIZE, NONCE, NULL, 0, MESSAGE, sealed, sealed + MESSAGE_SIZE));
    CLEAN_UP(mbedtls_chachapoly_free(&context));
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
    static mbedtls_md_context_t context;
    uint8_t tag[DIGEST_SIZE];

    mbedtls_md_init(&context);
    CHECK(!mbedtls_md_setup(&context, SHA256, 1) && !mbedtls_md_hmac_starts(&context, read_input(), KEY_SIZE));
    wipe_input();
    CHECK(!mbedtls_md_hmac_update(&context, MESSAGE, MESSAGE_SIZE) && !mbedtls_md_hmac_finish(&context, tag));
    CLEAN_UP(mbedtls_md_free(&context));
    print_hex(tag, sizeof tag);
}

static void hkdf(void)
{
    CHECK(!mbedtls_hkdf(SHA256, SALT, SALT_SIZE, read_hex(), KEY_SIZE, INFO, INFO_SIZE, derived, KEY_SIZE));
    seal_with_chacha(derived);
}

static void pbkdf2(void)
{
    read_input();
#if MBEDTLS_VERSION_NUMBER >= 0x03030000
    CHECK(!mbedtls_pkcs5_pbkdf2_hmac_ext(MBEDTLS_MD_SHA256, input, input_size, SALT, SALT_SIZE, PBKDF2_ROUNDS, KEY_SIZE, derived));
#else
    mbedtls_md_context_t context;

    mbedtls_md_init(&context);
    CHECK(!mbedtls_md_setup(&context, SHA256, 1));
    CHECK(!mbedtls_pkcs5_pbkdf2_hmac(&context, input, input_size, SALT, SALT_SIZE, PBKDF2_ROUNDS, KEY_SIZE, derived));
    mbedtls_md_free(&context);
#endif
    seal_with_aes(derived);
}

static void x25519(void)
{
    static mbedtls_ecp_group group;
    static mbedtls_ecp_point peer;
    static mbedtls_mpi key, shared;
    uint8_t *scalar = read_hex();

    mbedtls_ecp_group_init(&group);
    mbedtls_ecp_point_init(&peer);
    mbedtls_mpi_init(&key);
    mbedtls_mpi_init(&shared);
    scalar[0] &= 0xf8;
    scalar[KEY_SIZE - 1] = (scalar[KEY_SIZE - 1] & 0x7f) | 0x40;
    CHECK(!mbedtls_mpi_read_binary_le(&key, scalar, KEY_SIZE));
    wipe_input();
    CHECK(!mbedtls_ecp_group_load(&group, MBEDTLS_ECP_DP_CURVE25519));
    CHECK(!mbedtls_ecp_point_read_binary(&group, &peer, PEER, KEY_SIZE));
    CHECK(!mbedtls_ecdh_compute_shared(&group, &shared, &peer, &key, fill_randomly, NULL));
    CHECK(!mbedtls_mpi_write_binary_le(&shared, derived, KEY_SIZE));
    mbedtls_mpi_free(&shared);
    CLEAN_UP(mbedtls_mpi_free(&key));
    seal_with_aes(derived);
}

static void sign(void)
{
    static mbedtls_pk_context key;
    uint8_t digest[DIGEST_SIZE], signature[MBEDTLS_PK_SIGNATURE_MAX_SIZE];
    size_t size;

    mbedtls_pk_init(&key);
    CHECK(!mbedtls_md(SHA256, MESSAGE, MESSAGE_SIZE, digest));
    read_input();
#if MBEDTLS_VERSION_MAJOR >= 3
    CHECK(!mbedtls_pk_parse_key(&key, input, input_size + 1, NULL, 0, fill_randomly, NULL));
    wipe_input();
    CHECK(!mbedtls_pk_sign(&key, MBEDTLS_MD_SHA256, digest, DIGEST_SIZE, signature, sizeof signature, &size, fill_randomly, NULL));
#else
    CHECK(!mbedtls_pk_parse_key(&key, input, input_size + 1, NULL, 0));
    wipe_input();
    CHECK(!mbedtls_pk_sign(&key, MBEDTLS_MD_SHA256, digest, DIGEST_SIZE, signature, &size, fill_randomly, NULL));
#endif
    CLEAN_UP(mbedtls_pk_free(&key));
    print_hex(signature, size);
}

int main(int count, char **arguments)
{
    static const struct operation operations[] = {
        {"aes-gcm", aes_gcm}, {"chacha20-poly1305", chacha20_poly1305}, {"hmac", hmac}, {"hkdf", hkdf},
        {"pbkdf2", pbkdf2}, {"x25519", x25519}, {"ecdsa", sign}, {"rsa", sign}, {},
    };

    return drive(arguments, MBEDTLS_VERSION_STRING, operations);
}

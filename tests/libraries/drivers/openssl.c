/* OpenSSL 3. The careless mode frees no context and no key. */
#include "driver.h"

#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/pem.h>

static uint8_t derived[KEY_SIZE];

static void seal(const EVP_CIPHER *cipher, uint8_t *key)
{
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    uint8_t sealed[MESSAGE_SIZE + TAG_SIZE];
    int size;

    CHECK(EVP_EncryptInit_ex(context, cipher, NULL, key, NONCE));
    OPENSSL_cleanse(key, KEY_SIZE);
    wipe_input();
    CHECK(EVP_EncryptUpdate(context, sealed, &size, MESSAGE, MESSAGE_SIZE));
    CHECK(EVP_EncryptFinal_ex(context, sealed + size, &size));
    CHECK(EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, sealed + MESSAGE_SIZE));
    CLEAN_UP(EVP_CIPHER_CTX_free(context));
    print_hex(sealed, sizeof sealed);
}

static void aes_gcm(void)
{
    seal(EVP_aes_256_gcm(), read_hex());
}

static void chacha20_poly1305(void)
{
    seal(EVP_chacha20_poly1305(), read_input());
}

static void hmac(void)
{
    OSSL_PARAM digest[] = {OSSL_PARAM_utf8_string("digest", "SHA256", 6), OSSL_PARAM_END};
    EVP_MAC_CTX *context = EVP_MAC_CTX_new(EVP_MAC_fetch(NULL, "HMAC", NULL));
    uint8_t tag[DIGEST_SIZE];
    size_t size;

    CHECK(EVP_MAC_init(context, read_input(), KEY_SIZE, digest));
    wipe_input();
    CHECK(EVP_MAC_update(context, MESSAGE, MESSAGE_SIZE) && EVP_MAC_final(context, tag, &size, sizeof tag));
    CLEAN_UP(EVP_MAC_CTX_free(context));
    print_hex(tag, size);
}

static void hkdf(void)
{
    EVP_KDF_CTX *context = EVP_KDF_CTX_new(EVP_KDF_fetch(NULL, "HKDF", NULL));
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_utf8_string("digest", "SHA256", 6),
        OSSL_PARAM_octet_string("key", read_hex(), KEY_SIZE),
        OSSL_PARAM_octet_string("salt", (void *)SALT, SALT_SIZE),
        OSSL_PARAM_octet_string("info", (void *)INFO, INFO_SIZE),
        OSSL_PARAM_END,
    };

    CHECK(EVP_KDF_derive(context, derived, KEY_SIZE, parameters) > 0);
    EVP_KDF_CTX_free(context);
    seal(EVP_chacha20_poly1305(), derived);
}

static void pbkdf2(void)
{
    read_input();
    CHECK(PKCS5_PBKDF2_HMAC((char *)input, input_size, SALT, SALT_SIZE, PBKDF2_ROUNDS, EVP_sha256(), KEY_SIZE, derived));
    seal(EVP_aes_256_gcm(), derived);
}

static EVP_PKEY *read_key(void)
{
    BIO *text = BIO_new_mem_buf(read_input(), -1);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(text, NULL, NULL, NULL);

    CHECK(key);
    BIO_free(text);
    wipe_input();
    return key;
}

static void x25519(void)
{
    EVP_PKEY *key = read_key(), *peer = EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, PEER, KEY_SIZE);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(key, NULL);
    size_t size = KEY_SIZE;

    CHECK(EVP_PKEY_derive_init(context) > 0 && EVP_PKEY_derive_set_peer(context, peer) > 0);
    CHECK(EVP_PKEY_derive(context, derived, &size) > 0);
    EVP_PKEY_CTX_free(context);
    CLEAN_UP(EVP_PKEY_free(key));
    seal(EVP_aes_256_gcm(), derived);
}

static void sign(void)
{
    EVP_PKEY *key = read_key();
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    uint8_t signature[SIGNATURE_ROOM];
    size_t size = sizeof signature;

    CHECK(EVP_DigestSignInit(context, NULL, EVP_PKEY_is_a(key, "ED25519") ? NULL : EVP_sha256(), NULL, key));
    CHECK(EVP_DigestSign(context, signature, &size, MESSAGE, MESSAGE_SIZE));
    EVP_MD_CTX_free(context);
    CLEAN_UP(EVP_PKEY_free(key));
    print_hex(signature, size);
}

int main(int count, char **arguments)
{
    static const struct operation operations[] = {
        {"aes-gcm", aes_gcm}, {"chacha20-poly1305", chacha20_poly1305}, {"hmac", hmac}, {"hkdf", hkdf},
        {"pbkdf2", pbkdf2}, {"x25519", x25519}, {"ed25519", sign}, {"ecdsa", sign}, {"rsa", sign}, {},
    };

    return drive(arguments, OpenSSL_version(OPENSSL_VERSION_STRING), operations);
}

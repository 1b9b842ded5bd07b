/* wolfSSL's wolfCrypt. The careless mode leaves out the functions that free a key or a context. */
#include "driver.h"

#include <wolfssl/options.h>

#include <wolfssl/version.h>
#include <wolfssl/wolfcrypt/aes.h>
#include <wolfssl/wolfcrypt/asn_public.h>
#include <wolfssl/wolfcrypt/chacha20_poly1305.h>
#include <wolfssl/wolfcrypt/curve25519.h>
#include <wolfssl/wolfcrypt/ecc.h>
#include <wolfssl/wolfcrypt/ed25519.h>
#include <wolfssl/wolfcrypt/hmac.h>
#include <wolfssl/wolfcrypt/pwdbased.h>
#include <wolfssl/wolfcrypt/rsa.h>
#include <wolfssl/wolfcrypt/signature.h>

static uint8_t derived[KEY_SIZE], sealed[MESSAGE_SIZE + TAG_SIZE], signature[SIGNATURE_ROOM];
static word32 signature_size = sizeof signature;
static WC_RNG generator;

static void seal_with_aes(uint8_t *key)
{
    static Aes context;

    CHECK(!wc_AesInit(&context, NULL, INVALID_DEVID) && !wc_AesGcmSetKey(&context, key, KEY_SIZE));
    explicit_bzero(key, KEY_SIZE);
    wipe_input();
    CHECK(!wc_AesGcmEncrypt(&context, sealed, MESSAGE, MESSAGE_SIZE, NONCE, NONCE_SIZE, sealed + MESSAGE_SIZE, TAG_SIZE, NULL, 0));
    CLEAN_UP(wc_AesFree(&context));
    print_hex(sealed, sizeof sealed);
}

/* Finishing a message wipes the context. The careless mode starts a second message and abandons it. */
static void seal_with_chacha(uint8_t *key)
{
    static ChaChaPoly_Aead context;

    CHECK(!wc_ChaCha20Poly1305_Init(&context, key, NONCE, CHACHA20_POLY1305_AEAD_ENCRYPT));
    CHECK(!wc_ChaCha20Poly1305_UpdateData(&context, MESSAGE, sealed, MESSAGE_SIZE));
    CHECK(!wc_ChaCha20Poly1305_Final(&context, sealed + MESSAGE_SIZE));
    CHECK(is_careful || !wc_ChaCha20Poly1305_Init(&context, key, SALT, CHACHA20_POLY1305_AEAD_ENCRYPT));
    explicit_bzero(key, KEY_SIZE);
    wipe_input();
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
    static Hmac context;
    uint8_t tag[DIGEST_SIZE];

    CHECK(!wc_HmacInit(&context, NULL, INVALID_DEVID) && !wc_HmacSetKey(&context, WC_SHA256, read_input(), KEY_SIZE));
    wipe_input();
    CHECK(!wc_HmacUpdate(&context, MESSAGE, MESSAGE_SIZE) && !wc_HmacFinal(&context, tag));
    CLEAN_UP(wc_HmacFree(&context));
    print_hex(tag, sizeof tag);
}

static void hkdf(void)
{
    CHECK(!wc_HKDF(WC_SHA256, read_hex(), KEY_SIZE, SALT, SALT_SIZE, INFO, INFO_SIZE, derived, KEY_SIZE));
    seal_with_chacha(derived);
}

static void pbkdf2(void)
{
    read_input();
    CHECK(!wc_PBKDF2(derived, input, input_size, SALT, SALT_SIZE, PBKDF2_ROUNDS, KEY_SIZE, WC_SHA256));
    seal_with_aes(derived);
}

static void x25519(void)
{
    static curve25519_key key, peer;
    word32 size = KEY_SIZE;

    CHECK(!wc_curve25519_init(&key) && !wc_curve25519_init(&peer));
    CHECK(!wc_curve25519_import_private_ex(read_hex(), KEY_SIZE, &key, EC25519_LITTLE_ENDIAN));
    wipe_input();
#ifdef WOLFSSL_CURVE25519_BLINDING
    CHECK(!wc_curve25519_set_rng(&key, &generator));
#endif
    CHECK(!wc_curve25519_import_public_ex(PEER, KEY_SIZE, &peer, EC25519_LITTLE_ENDIAN));
    CHECK(!wc_curve25519_shared_secret_ex(&key, &peer, derived, &size, EC25519_LITTLE_ENDIAN));
    CLEAN_UP(wc_curve25519_free(&key));
    seal_with_aes(derived);
}

/* Puts the DER in `decoded`, and returns its size. */
static word32 read_pem(void)
{
    int size;

    read_input();
    size = wc_KeyPemToDer(input, input_size, decoded, sizeof decoded, NULL);
    CHECK(size > 0);
    return size;
}

static void ed25519(void)
{
    static ed25519_key key;
    uint8_t public[ED25519_PUB_KEY_SIZE];
    word32 at = 0;

    CHECK(!wc_ed25519_init(&key) && !wc_Ed25519PrivateKeyDecode(decoded, &at, &key, read_pem()));
    wipe_input();
    CHECK(!wc_ed25519_make_public(&key, public, sizeof public) && !wc_ed25519_import_public(public, sizeof public, &key));
    CHECK(!wc_ed25519_sign_msg(MESSAGE, MESSAGE_SIZE, signature, &signature_size, &key));
    CLEAN_UP(wc_ed25519_free(&key));
    print_hex(signature, signature_size);
}

static void sign(enum wc_SignatureType type, void *key, size_t key_size)
{
    wipe_input();
    CHECK(!wc_SignatureGenerate(WC_HASH_TYPE_SHA256, type, MESSAGE, MESSAGE_SIZE, signature, &signature_size, key, key_size, &generator));
}

static void ecdsa(void)
{
    static ecc_key key;
    word32 at = 0;

    CHECK(!wc_ecc_init(&key) && !wc_EccPrivateKeyDecode(decoded, &at, &key, read_pem()));
    sign(WC_SIGNATURE_TYPE_ECC, &key, sizeof key);
    CLEAN_UP(wc_ecc_free(&key));
    print_hex(signature, signature_size);
}

static void rsa(void)
{
    static RsaKey key;
    word32 at = 0;

    CHECK(!wc_InitRsaKey(&key, NULL) && !wc_RsaPrivateKeyDecode(decoded, &at, &key, read_pem()));
    sign(WC_SIGNATURE_TYPE_RSA_W_ENC, &key, sizeof key);
    CLEAN_UP(wc_FreeRsaKey(&key));
    print_hex(signature, signature_size);
}

int main(int count, char **arguments)
{
    static const struct operation operations[] = {
        {"aes-gcm", aes_gcm}, {"chacha20-poly1305", chacha20_poly1305}, {"hmac", hmac}, {"hkdf", hkdf},
        {"pbkdf2", pbkdf2}, {"x25519", x25519}, {"ed25519", ed25519}, {"ecdsa", ecdsa}, {"rsa", rsa}, {},
    };

    CHECK(!wolfCrypt_Init() && !wc_InitRng(&generator));
    return drive(arguments, LIBWOLFSSL_VERSION_STRING, operations);
}

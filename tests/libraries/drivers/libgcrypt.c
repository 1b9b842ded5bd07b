/* libgcrypt, with keys in its secure memory. The careless mode closes and releases nothing. */
#include "driver.h"

#include <gcrypt.h>

static uint8_t derived[KEY_SIZE];

static void seal(int cipher, int mode, uint8_t *key)
{
    uint8_t sealed[MESSAGE_SIZE + TAG_SIZE];
    gcry_cipher_hd_t handle;

    CHECK(!gcry_cipher_open(&handle, cipher, mode, GCRY_CIPHER_SECURE) && !gcry_cipher_setkey(handle, key, KEY_SIZE));
    explicit_bzero(key, KEY_SIZE);
    wipe_input();
    CHECK(!gcry_cipher_setiv(handle, NONCE, NONCE_SIZE));
    CHECK(!gcry_cipher_encrypt(handle, sealed, MESSAGE_SIZE, MESSAGE, MESSAGE_SIZE));
    CHECK(!gcry_cipher_gettag(handle, sealed + MESSAGE_SIZE, TAG_SIZE));
    CLEAN_UP(gcry_cipher_close(handle));
    print_hex(sealed, sizeof sealed);
}

static void aes_gcm(void)
{
    seal(GCRY_CIPHER_AES256, GCRY_CIPHER_MODE_GCM, read_hex());
}

static void chacha20_poly1305(void)
{
    seal(GCRY_CIPHER_CHACHA20, GCRY_CIPHER_MODE_POLY1305, read_input());
}

static void hmac(void)
{
    uint8_t tag[DIGEST_SIZE];
    size_t size = sizeof tag;
    gcry_mac_hd_t handle;

    CHECK(!gcry_mac_open(&handle, GCRY_MAC_HMAC_SHA256, GCRY_MAC_FLAG_SECURE, NULL));
    CHECK(!gcry_mac_setkey(handle, read_input(), KEY_SIZE));
    wipe_input();
    CHECK(!gcry_mac_write(handle, MESSAGE, MESSAGE_SIZE) && !gcry_mac_read(handle, tag, &size));
    CLEAN_UP(gcry_mac_close(handle));
    print_hex(tag, size);
}

static void pbkdf2(void)
{
    read_input();
    CHECK(!gcry_kdf_derive(input, input_size, GCRY_KDF_PBKDF2, GCRY_MD_SHA256, SALT, SALT_SIZE, PBKDF2_ROUNDS, KEY_SIZE, derived));
    seal(GCRY_CIPHER_AES256, GCRY_CIPHER_MODE_GCM, derived);
}

/* What the library makes from secure memory is in secure memory too. */
static uint8_t *read_secure_key(void)
{
    uint8_t *key = gcry_calloc_secure(1, KEY_SIZE);

    read_hex_into(key);
    wipe_input();
    return key;
}

static void x25519(void)
{
    uint8_t *key = read_secure_key();

    CHECK(!gcry_ecc_mul_point(GCRY_ECC_CURVE25519, derived, key, PEER));
    CLEAN_UP(gcry_free(key));
    seal(GCRY_CIPHER_AES256, GCRY_CIPHER_MODE_GCM, derived);
}

/* Signs, and prints the parts of the signature that `names` lists, each in `size` bytes. */
static void sign(gcry_sexp_t key, const char *format, bool is_hashed, const char *names, size_t size)
{
    uint8_t digest[DIGEST_SIZE];
    gcry_sexp_t data, signature;

    gcry_md_hash_buffer(GCRY_MD_SHA256, digest, MESSAGE, MESSAGE_SIZE);
    CHECK(!gcry_sexp_build(&data, NULL, format, is_hashed ? DIGEST_SIZE : MESSAGE_SIZE, is_hashed ? digest : MESSAGE));
    CHECK(!gcry_pk_sign(&signature, data, key));
    CLEAN_UP(gcry_sexp_release(key));
    for (; *names; names++) {
        size_t length;
        const char *part = gcry_sexp_nth_data(gcry_sexp_find_token(signature, names, 1), 1, &length);

        CHECK(part);
        for (; length > size; length--)
            part++;
        for (size_t missing = size - length; missing; missing--)
            printf("00");
        print_hex((const uint8_t *)part, length);
    }
}

static gcry_sexp_t read_curve_key(const char *format)
{
    uint8_t *bytes = read_secure_key();
    gcry_sexp_t key;

    CHECK(!gcry_sexp_build(&key, NULL, format, KEY_SIZE, bytes));
    gcry_free(bytes);
    return key;
}

static void ed25519(void)
{
    gcry_sexp_t key = read_curve_key("(private-key (ecc (curve Ed25519) (flags eddsa) (d %b)))");

    sign(key, "(data (flags eddsa) (hash-algo sha512) (value %b))", false, "rs", KEY_SIZE);
}

static void ecdsa(void)
{
    gcry_sexp_t key = read_curve_key("(private-key (ecc (curve nistp256) (d %b)))");

    sign(key, "(data (flags raw) (hash sha256 %b))", true, "rs", KEY_SIZE);
}

/* Steps over the header of a DER value, and returns the size of its contents. */
static size_t enter(const uint8_t **der)
{
    const uint8_t *at = *der + 1;
    size_t size = *at++;

    if (size & 0x80) {
        size_t count = size & 0x7f;

        for (size = 0; count; count--)
            size = size << 8 | *at++;
    }
    *der = at;
    return size;
}

static void rsa(void)
{
    enum { VERSION, N, E, D, P, Q, DP, DQ, Q_INVERSE, COUNT };
    size_t der_size = read_pem_as_der();
    uint8_t *secure = memcpy(gcry_malloc_secure(der_size), decoded, der_size);
    const uint8_t *der = secure;
    gcry_mpi_t numbers[COUNT];
    gcry_sexp_t key;

    wipe_input();
    enter(&der);
    for (int at = 0; at < COUNT; at++) {
        size_t size = enter(&der);

        CHECK(!gcry_mpi_scan(&numbers[at], GCRYMPI_FMT_USG, der, size, NULL));
        der += size;
    }
    gcry_free(secure);
    /* libgcrypt's u is the inverse of its p, so the primes change places. */
    CHECK(!gcry_sexp_build(&key, NULL, "(private-key (rsa (n %m) (e %m) (d %m) (p %m) (q %m) (u %m)))", numbers[N],
                           numbers[E], numbers[D], numbers[Q], numbers[P], numbers[Q_INVERSE]));
    for (int at = 0; at < COUNT; at++)
        gcry_mpi_release(numbers[at]);
    sign(key, "(data (flags pkcs1) (hash sha256 %b))", true, "s", gcry_pk_get_nbits(key) / 8);
}

int main(int count, char **arguments)
{
    static const struct operation operations[] = {
        {"aes-gcm", aes_gcm}, {"chacha20-poly1305", chacha20_poly1305}, {"hmac", hmac}, {"pbkdf2", pbkdf2},
        {"x25519", x25519}, {"ed25519", ed25519}, {"ecdsa", ecdsa}, {"rsa", rsa}, {},
    };
    const char *version;
    int status;

    /* The default generator gathers entropy from timing, which takes long under emulation. */
    gcry_control(GCRYCTL_SET_PREFERRED_RNG_TYPE, GCRY_RNG_TYPE_SYSTEM);
    version = gcry_check_version(NULL);
    gcry_control(GCRYCTL_INIT_SECMEM, 65536, 0);
    gcry_control(GCRYCTL_INITIALIZATION_FINISHED, 0);
    status = drive(arguments, version, operations);
    CLEAN_UP(gcry_control(GCRYCTL_TERM_SECMEM));
    return status;
}

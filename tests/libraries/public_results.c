/*
 * Keeps a ciphertext, two tags, a signature, two public keys and a password's hash, which all come
 * from the password. It wipes everything else. With an argument, it keeps the signing key too.
 */
#include "../../examples/c/example.h"

#include <sodium.h>

static const unsigned char MESSAGE[32] = "The safe is behind the painting", SALT[16], NONCE[24];

static struct {
    unsigned char sealed[sizeof MESSAGE + crypto_secretbox_MACBYTES], tag[crypto_auth_BYTES];
    unsigned char signature[crypto_sign_BYTES], verifying_key[32], exchange_key[32], hash[32];
} results;

static struct {
    char password[SECRET_SIZE];
    unsigned char key[32], signing_key[crypto_sign_SECRETKEYBYTES];
} secrets;

int main(int count, char **arguments)
{
    int failed = sodium_init();

    READ_SECRET(secrets.password);
    failed |= crypto_pwhash(results.hash, sizeof results.hash, secrets.password, SECRET_SIZE, SALT, 1, 8192, crypto_pwhash_ALG_DEFAULT);
    failed |= crypto_generichash(secrets.key, sizeof secrets.key, (unsigned char *)secrets.password, SECRET_SIZE, NULL, 0);
    failed |= crypto_secretbox_easy(results.sealed, MESSAGE, sizeof MESSAGE, NONCE, secrets.key);
    failed |= crypto_auth(results.tag, MESSAGE, sizeof MESSAGE, secrets.key);
    failed |= crypto_scalarmult_base(results.exchange_key, secrets.key);
    failed |= crypto_sign_seed_keypair(results.verifying_key, secrets.signing_key, secrets.key);
    failed |= crypto_sign_detached(results.signature, NULL, MESSAGE, sizeof MESSAGE, secrets.signing_key);
    sodium_memzero(&secrets, sizeof secrets - (count > 1 ? sizeof secrets.signing_key : 0));
    wipe_stack();
    clear_registers();
    return failed;
}

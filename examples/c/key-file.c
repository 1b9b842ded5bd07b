/*
 * The text of the PEM file is wiped, but OpenSSL keeps the key that it parsed until that is freed.
 * The signature stays in both versions, and is no leak. OpenSSL 3.0 frees some copies unwiped while it
 * parses, so the mended version passes with warnings.
 * key: genpkey -algorithm ed25519
 * flags: -lcrypto
 */
#include "example.h"

#include <openssl/evp.h>

int main(void)
{
    static unsigned char text[256], der[48], signature[64];
    const unsigned char *cursor = der;
    size_t size = sizeof signature;
    EVP_MD_CTX *signer = EVP_MD_CTX_new();

    /* An Ed25519 key has one line of base64 between the labels. */
    if (read(STDIN_FILENO, text, sizeof text - 1) <= 0)
        return 1;
    EVP_DecodeBlock(der, rawmemchr(text, '\n') + 1, sizeof der / 3 * 4);
    EVP_PKEY *key = d2i_AutoPrivateKey(NULL, &cursor, sizeof der); /* leaks */
    explicit_bzero(text, sizeof text);
    explicit_bzero(der, sizeof der);

    if (!key || !EVP_DigestSignInit(signer, NULL, NULL, NULL, key) ||
        !EVP_DigestSign(signer, signature, &size, (const unsigned char *)"approved", 8))
        return 1;
    EVP_MD_CTX_free(signer);
#ifdef MENDED
    EVP_PKEY_free(key);
#endif
    wipe_stack();
    clear_registers();
    return 0;
}

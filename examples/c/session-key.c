/*
 * The program generates its keys and knows nothing of linger, so an option says where they are born.
 * It wipes its last key, but not the one that it replaced.
 * flags: -lsodium
 * options: --secret-from key=crypto_secretbox_keygen:return:arg1:32
 * no secret is given
 */
#include "example.h"

#include <sodium.h>

static unsigned char *replace(unsigned char *old)
{
    unsigned char *key = malloc(crypto_secretbox_KEYBYTES);

    crypto_secretbox_keygen(key);
#ifdef MENDED
    if (old)
        sodium_memzero(old, crypto_secretbox_KEYBYTES);
#endif
    free(old); /* leaks */
    return key;
}

int main(void)
{
    if (sodium_init() < 0)
        return 1;

    unsigned char *key = replace(replace(NULL));

    use(key);
    sodium_memzero(key, crypto_secretbox_KEYBYTES);
    free(key);
    wipe_stack();
    clear_registers();
    return 0;
}

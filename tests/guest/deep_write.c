/* Leaves the secret in a file, many frames of the C library and the kernel below its own code. */
#include "guest.h"

#include <stdio.h>

static __attribute__((noinline)) void save_secret(const char *secret)
{
    FILE *file = fopen("/tmp/kept", "w");

    assert(fwrite(secret, SECRET_BYTES, 1, file) == 1 && fclose(file) == 0);
}

int main(void)
{
    static char secret[SECRET_BYTES];

    read_secret(secret);
    save_secret(secret);
}

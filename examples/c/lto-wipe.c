/*
 * A wipe in a file of its own is safe from the optimiser, until the linker is allowed to optimise.
 * flags: -flto lto-wipe/wipe.c
 */
#include "example.h"

void wipe(void *start, size_t size);

struct login {
    char user[32], password[SECRET_SIZE];
};

int main(void)
{
    struct login *login = malloc(sizeof *login);

    READ_SECRET(login->password); /* leaks */
    use(login);
    wipe(login, sizeof *login);
    free(login);
    return 0;
}

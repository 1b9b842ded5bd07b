/* Gets a key from the kernel, with no call of linger.h, and treats it as its argument says. */
#include "guest.h"

#include <stdlib.h>
#include <sys/random.h>

static char key[32], nonce[12];
static volatile char copy[sizeof key];

__attribute__((noipa)) static char *generate(void)
{
    if (getrandom(key, sizeof key, 0) != sizeof key)
        exit(1);
    return key;
}

__attribute__((noipa)) static void keep_copy(void)
{
    for (size_t i = 0; i < sizeof key; i++)
        copy[i] = key[i];
}

__attribute__((noipa)) static void use(const char *bytes, int size)
{
}

int main(int count, char **arguments)
{
    const char *what = arguments[count - 1];

    generate();
    if (!strcmp(what, "nonce") && getrandom(nonce, sizeof nonce, 0) < 0)
        return 1;
    if (!strcmp(what, "leak"))
        keep_copy();
    use(key, sizeof key);
    explicit_bzero(key, sizeof key);
}

/*
 * The key is born inside the program, which declares it. One path out forgets the wipe.
 * options: --at sign
 * no secret is given
 */
#include "example.h"

#include <linger.h>
#include <sys/random.h>

__attribute__((noinline)) int sign(size_t message_size)
{
    unsigned char key[32];

    if (getrandom(key, sizeof key, 0) != sizeof key)
        exit(1);
    linger_taint(key, sizeof key, "key"); /* leaks */
    use(key);
#ifndef MENDED
    if (message_size == 0)
        return -1;
#endif
    explicit_bzero(key, sizeof key);
    clear_registers();
    return message_size == 0 ? -1 : 0;
}

int main(int count, char **arguments)
{
    return sign(count > 1 ? strlen(arguments[1]) : 0) != -1;
}

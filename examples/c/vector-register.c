/*
 * Memory is wiped, but the key is still in the vector register through which it was copied.
 * options: --at unlock
 */
#include "example.h"

__attribute__((noinline)) void unlock(void)
{
    static char input[SECRET_SIZE], key[SECRET_SIZE];

    READ_SECRET(input);
    memcpy(key, input, sizeof key); /* leaks */
    use(key);
    for (int i = 0; i < SECRET_SIZE; i++)
        ((volatile char *)input)[i] = ((volatile char *)key)[i] = 0;
#ifdef MENDED
    clear_registers();
#endif
}

int main(void)
{
    unlock();
    return 0;
}

/*
 * Nothing reads the buffer after the memset, so the optimiser removes it.
 * options: --at unlock
 */
#include "example.h"

__attribute__((noinline)) void unlock(void)
{
    char password[SECRET_SIZE];

    READ_SECRET(password); /* leaks */
    use(password);
#ifdef MENDED
    explicit_bzero(password, sizeof password);
#else
    memset(password, 0, sizeof password);
#endif
}

int main(void)
{
    unlock();
    return 0;
}

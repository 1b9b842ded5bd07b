/* The parent wipes its copy, but a helper that it forked meanwhile has one of its own. */
#include "example.h"

#include <sys/mman.h>

int main(void)
{
    char *key = mmap(NULL, SECRET_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

#ifdef MENDED
    madvise(key, SECRET_SIZE, MADV_WIPEONFORK);
#endif
    READ_SECRET(key); /* leaks */
    if (fork() == 0)
        pause();
    use(key);
    explicit_bzero(key, SECRET_SIZE);
    return 0;
}

/*
 * free gives a large block straight back to the kernel, which does not wipe it. It is no longer in
 * a core dump, but it is still in RAM.
 */
#include "example.h"

enum { SIZE = 1 << 20 };

int main(void)
{
    char *document = malloc(SIZE);

    memset(document, ' ', SIZE);
    READ_SECRET(document + SIZE / 2); /* leaks */
    use(document);
#ifdef MENDED
    explicit_bzero(document, SIZE);
#endif
    free(document);
    return 0;
}

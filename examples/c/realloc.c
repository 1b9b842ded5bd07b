/* realloc moves a block that cannot grow in place, and frees the old one as it was. */
#include "example.h"

enum { HEADER = 32, SMALL = 64, LARGE = 4096 };

int main(void)
{
#ifdef MENDED
    char *message = malloc(LARGE);
#else
    char *message = malloc(SMALL);
#endif

    use(malloc(SMALL));
    READ_SECRET(message + HEADER); /* leaks */
    message = realloc(message, LARGE);
    use(message);
    explicit_bzero(message, LARGE);
    free(message);
    clear_registers();
    return 0;
}

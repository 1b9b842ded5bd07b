/* A recovery code is compared without regard to case. Its copy in lower case opens the account too. */
#include "example.h"

#include <ctype.h>

int main(void)
{
    static unsigned char typed[SECRET_SIZE], folded[SECRET_SIZE];

    READ_SECRET(typed);
    for (int at = 0; at < SECRET_SIZE; at++)
        folded[at] = tolower(typed[at]); /* leaks */
    explicit_bzero(typed, sizeof typed);
    use(folded);
#ifdef MENDED
    explicit_bzero(folded, sizeof folded);
#endif
    clear_registers();
    return 0;
}

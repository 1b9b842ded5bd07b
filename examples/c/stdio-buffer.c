/* The program wipes its own buffer, but stdio has read the secret into another. */
#include "example.h"

#include <stdio.h>

int main(void)
{
    char password[SECRET_SIZE];

#ifdef MENDED
    setvbuf(stdin, NULL, _IONBF, 0);
#endif
    if (fread(password, sizeof password, 1, stdin) != 1) /* leaks */
        return 1;
    use(password);
    explicit_bzero(password, sizeof password);
    clear_registers();
    return 0;
}

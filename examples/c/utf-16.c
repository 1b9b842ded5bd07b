/* The password is wiped, but not the wide copy that was made for an interface such as NTLM. */
#include "example.h"

#include <uchar.h>

int main(void)
{
    static char password[SECRET_SIZE];
    static volatile char16_t wide[SECRET_SIZE];

    READ_SECRET(password);
    for (int i = 0; i < SECRET_SIZE; i++)
        wide[i] = password[i]; /* leaks */
    explicit_bzero(password, sizeof password);
#ifdef MENDED
    explicit_bzero((void *)wide, sizeof wide);
#endif
    clear_registers();
    return wide[0] == 1;
}

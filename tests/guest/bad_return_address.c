/* Copies a byte of the secret twice from one place: under a bad return address, and under the right one. */
#include "guest.h"

static volatile char secret[SECRET_BYTES], copies[2][64];

static __attribute__((noipa)) void copy(int number)
{
    void *volatile *slot = (void **)__builtin_frame_address(0) + 1;
    void *right = *slot;

    if (number == 0)
        *slot = (void *)1;
    copies[number][0] = secret[number];
    *slot = right;
}

int main(void)
{
    read_secret((void *)secret);
    for (volatile int number = 0; number < 2; number++)
        copy(number);
}

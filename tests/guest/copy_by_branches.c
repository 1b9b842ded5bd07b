/* Copies the secret through comparisons alone, which the policy does not follow, and prints it. */
#include "guest.h"

int main(void)
{
    volatile uint8_t secret[SECRET_BYTES], copy[SECRET_BYTES] = { 0 };

    read_secret((void *)secret);
    for (int i = 0; i < SECRET_BYTES; i++) {
        while (copy[i] != secret[i]) {
            copy[i]++;
        }
    }
    emit((void *)copy, SECRET_BYTES);
}

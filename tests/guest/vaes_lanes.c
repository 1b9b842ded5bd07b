/* Runs a round of AES on two blocks at once, of which only the second is the secret. */
#include "guest.h"

int main(void)
{
    uint8_t blocks[2 * SECRET_BYTES] = { 0 };

    read_secret(blocks + SECRET_BYTES);
    asm volatile("vmovdqu %0, %%ymm0; vpxor %%ymm1, %%ymm1, %%ymm1;"
                 "vaesenc %%ymm1, %%ymm0, %%ymm0; vmovdqu %%ymm0, %0"
                 : "+m"(blocks));
    emit(blocks, sizeof blocks);
}

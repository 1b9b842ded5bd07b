#include "guest.h"

int main(void)
{
    uint8_t *border = page_border(), vector[16];
    uint64_t word, half_clean;

    read_secret(border - 5);
    asm volatile("mov -3(%1), %0" : "=r"(word) : "r"(border) : "memory");
    asm volatile("movdqu -5(%1), %%xmm0; movdqu %%xmm0, %0"
                 : "=m"(vector) : "r"(border) : "xmm0", "memory");
    assert(!memcmp(&word, border - 3, 8) && !memcmp(vector, border - 5, 16));

    /* Only the second page holds taint. */
    memset(border - 5, 0, 5);
    asm volatile("mov -6(%1), %0" : "=r"(half_clean) : "r"(border) : "memory");

    emit(&word, 8);
    emit(vector, 16);
    emit(&half_clean, 8);
}

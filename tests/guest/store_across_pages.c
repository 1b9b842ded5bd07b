#include "guest.h"

int main(void)
{
    uint8_t *border = page_border();
    uint64_t secret[2];

    read_secret(secret);
    asm volatile("mov %0, -3(%1)" : : "r"(secret[0]), "r"(border) : "memory");
    assert(!memcmp(border - 3, secret, 8));
    emit(border - 4, 10);

    asm volatile("movdqu %0, %%xmm0; movdqu %%xmm0, -9(%1)"
                 : : "m"(secret), "r"(border) : "xmm0", "memory");
    assert(!memcmp(border - 9, secret, 16));
    emit(border - 10, 18);

    asm volatile("movl $0, -1(%0)" : : "r"(border) : "memory");
    emit(border - 9, 16);
}

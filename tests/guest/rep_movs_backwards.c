#include "guest.h"

#define MOVE_DOWN_FROM(suffix, to, from, count)                                     \
    do {                                                                            \
        void *rdi = (to), *rsi = (from);                                            \
        size_t rcx = (count);                                                       \
        asm volatile("std; rep movs" suffix "; cld"                                 \
                     : "+D"(rdi), "+S"(rsi), "+c"(rcx) : : "memory");               \
    } while (0)

int main(void)
{
    uint8_t secret[SECRET_BYTES], *border = page_border();

    read_secret(secret);
    MOVE_DOWN_FROM("q", border + 1, secret + 8, 2);
    assert(!memcmp(border - 7, secret, 16));
    emit(border - 8, 18);

    /* As memmove() does it. */
    MOVE_DOWN_FROM("b", border + 11, border + 8, 16);
    assert(!memcmp(border - 4, secret, 16));
    emit(border - 7, 20);
}

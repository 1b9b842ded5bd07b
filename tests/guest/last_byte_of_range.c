/* One tainted byte, at the very end of a page, of a copy, of a wipe and of a register. */
#include "guest.h"

int main(void)
{
    uint8_t secret[SECRET_BYTES], vector[32];
    uint8_t *from = page_border(), *to = page_border();
    volatile size_t page = PAGE;

    read_secret(secret);
    from[-1] = secret[15];

    memcpy(to - PAGE + 1, from - PAGE, page);
    assert(to[0] == secret[15]);
    emit(to - 1, 3);

    memset(to - PAGE, 0, page);
    emit(to - 1, 3);
    memset(to - PAGE + 1, 0, page);
    emit(to - 1, 3);

    asm volatile("vmovdqu -32(%1), %%ymm0; vmovdqu %%ymm0, %0; vzeroupper"
                 : "=m"(vector) : "r"(from) : "xmm0", "memory");
    emit(vector, 32);
}

#include "guest.h"

#define PATTERN UINT64_C(0x9e3779b97f4a7c15)

#define EMIT_SHIFTED(instruction, start, count)                     \
    do {                                                            \
        uint64_t value = (start);                                   \
        asm volatile(instruction : "+r"(value) : "c"(count) : "cc"); \
        assert(value != (start));                                   \
        emit(&value, 8);                                            \
    } while (0)

int main(void)
{
    uint8_t secret[SECRET_BYTES];
    uint64_t word, count;

    read_secret(secret);
    memcpy(&word, secret, 8);
    count = secret[3];

    EMIT_SHIFTED("shl %%cl, %0", PATTERN, count);
    EMIT_SHIFTED("sar %%cl, %0", PATTERN, count);
    EMIT_SHIFTED("rol %%cl, %0", PATTERN, count);
    EMIT_SHIFTED("shrx %%rcx, %0, %0", PATTERN, count);
    /* Only the count's low byte is used. */
    EMIT_SHIFTED("shl %%cl, %0", PATTERN, count << 8 | 9);
    /* A clean count moves the value's tags. */
    EMIT_SHIFTED("shl %%cl, %0", word, UINT64_C(16));
}

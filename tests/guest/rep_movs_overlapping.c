/* A forward copy onto its own source repeats its first bytes. */
#include "guest.h"

int main(void)
{
    uint8_t bytes[SECRET_BYTES], words[32] = { 0 };
    void *from = bytes, *to = bytes + 3;
    size_t count = 12;

    read_secret(bytes);
    memcpy(words, bytes, SECRET_BYTES);

    asm volatile("rep movsb" : "+S"(from), "+D"(to), "+c"(count) : : "memory");
    assert(!memcmp(bytes, bytes + 3, 12));
    emit(bytes, 16);

    /* Each word is read whole before it is written. */
    from = words, to = words + 4, count = 2;
    asm volatile("rep movsq" : "+S"(from), "+D"(to), "+c"(count) : : "memory");
    emit(words, 21);
}

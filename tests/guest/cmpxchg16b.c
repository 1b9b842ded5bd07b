#include "guest.h"

struct pair {
    _Alignas(16) uint64_t low;
    uint64_t high;
};

/* Emits the cell and then rdx:rax. */
static void exchange(struct pair *cell, struct pair expected, struct pair new, _Bool must_swap)
{
    _Bool swapped;

    asm volatile("lock cmpxchg16b %0"
                 : "+m"(*cell), "+a"(expected.low), "+d"(expected.high), "=@ccz"(swapped)
                 : "b"(new.low), "c"(new.high));
    assert(swapped == must_swap);
    emit(cell, 16);
    emit(&expected, 16);
}

int main(void)
{
    struct pair secret, cell = { 0, 0 }, zeros = { 0, 0 };

    read_secret(&secret);
    exchange(&cell, zeros, secret, 1);
    exchange(&cell, zeros, zeros, 0);
    exchange(&cell, secret, zeros, 1);
    exchange(&cell, secret, secret, 0);
}

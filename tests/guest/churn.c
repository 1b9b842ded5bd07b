/*
 * Moves one tainted value and clean zeros about in every way that generated code can, far past the
 * flow log's budget. So a byte is tainted if and only if it is not zero.
 * usage: churn noise|plain
 */
#include "guest.h"

#include <stdio.h>

enum { SIZE = 4 * PAGE, MARGIN = 512, ROUNDS = 2500000 };

static uint8_t identity[256], secret[SECRET_BYTES];
uint8_t late_copy[SECRET_BYTES];
static uint64_t small[256], pointers[256];

static uint32_t below(uint32_t limit)
{
    static uint64_t state = 1;

    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 33) % limit;
}

static void repeat(uint8_t *to, const uint8_t *from, size_t count, int kind)
{
    if (kind == 0)
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
    else if (kind == 1)
        __asm__ volatile("rep movsq" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
    else if (kind == 2)
        __asm__ volatile("rep stosw" : "+D"(to), "+c"(count) : "a"(0) : "memory");
    else
        __asm__ volatile("rep stosb" : "+D"(to), "+c"(count) : "a"(*from) : "memory");
}

#define MOVE(type) (*(volatile type *)to = *(volatile type *)from)
typedef uint8_t vector __attribute__((vector_size(16), aligned(1)));

static void step(uint8_t *to, uint8_t *from, uint8_t value)
{
    switch (below(12)) {
    case 0: MOVE(uint8_t); break;
    case 1: MOVE(uint16_t); break;
    case 2: MOVE(uint32_t); break;
    case 3: MOVE(uint64_t); break;
    case 4: MOVE(vector); break;
    case 5: *to = ((volatile uint8_t *)identity)[*from]; break;
    case 6: *to = ((volatile uint64_t *)small)[*from]; break;
    case 7: *to = ((volatile uint64_t *)pointers)[*from]; break;
    case 8: *(volatile uint16_t *)to = 0; break;
    case 9: if (below(16) == 0) repeat(to, from, below(40), below(4)); break;
    default: *to = value;
    }
}

static __attribute__((noinline)) void copy_with_care(void)
{
    memcpy(late_copy, secret, sizeof secret);
}

int main(int count, char **arguments)
{
    uint8_t *area = mmap((void *)0x10000000, SIZE, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    uint8_t *given_back = mmap(NULL, 64 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t bytes = 0, offsets = 0;
    uint8_t value;

    assert(count == 2);
    for (int i = 0; i < 256; i++)
        identity[i] = small[i] = i, pointers[i] = 1ull << 40;
    read_secret(secret);
    value = secret[0];
    for (int i = 1; i < SECRET_BYTES && arguments[1][0] == 'n'; i++)
        value |= secret[i];

    for (int round = 0; round < ROUNDS; round++)
        step(area + below(SIZE - MARGIN), area + below(SIZE - MARGIN), value);
    copy_with_care();
    for (int i = 0; i < SIZE; i++)
        if (area[i] != 0)
            bytes++, offsets += i % PAGE;
    printf("%lu %lu\n", bytes, offsets);
    fflush(stdout);
    for (int i = 0; i < 64 * PAGE; i++)
        ((volatile uint8_t *)given_back)[i] = value;
    munmap(given_back, 64 * PAGE);
    return 0;
}

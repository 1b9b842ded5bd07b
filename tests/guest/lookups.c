/*
 * Moves and looks up bytes with many different tags, at every width, far past the flow log's budgets.
 * The first area is mostly noise, so that only noise is sampled there. The second has little of it.
 */
#include "guest.h"

enum { SIZE = 2 * PAGE, MARGIN = 64, GAP = 128 };

typedef uint8_t vector __attribute__((vector_size(16), aligned(1)));

static volatile uint8_t secret[SECRET_BYTES];
/* Of the words in this table, some are small, some are large like pointers, and some are tainted. */
static volatile uint64_t table[256 + 2];

static uint32_t below(uint32_t limit)
{
    static uint64_t state = 1;

    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 33) % limit;
}

#define MOVE(type) (*(volatile type *)to = *(volatile type *)from)

static void move(volatile uint8_t *to, volatile uint8_t *from)
{
    size_t count = below(24);

    switch (below(8)) {
    case 0: MOVE(uint8_t); break;
    case 1: MOVE(uint16_t); break;
    case 2: MOVE(uint32_t); break;
    case 3: MOVE(uint64_t); break;
    case 4: MOVE(vector); break;
    case 5: *(volatile int64_t *)to = *(volatile int8_t *)from; break;
    case 6: *(volatile int64_t *)to = *(volatile int32_t *)from; break;
    default: __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
    }
}

static void churn(volatile uint8_t *area, int rounds, uint8_t noise, uint32_t noise_in_64)
{
    for (int round = 0; round < rounds; round++) {
        volatile uint8_t *to = area + below(SIZE - MARGIN), *from = area + below(SIZE - MARGIN);

        switch (below(8)) {
        case 0: move(to, from); break;
        /* Both bytes of the index may have tags of their own. */
        case 1: move(to, (volatile uint8_t *)table + (*(volatile uint16_t *)from & 0x7f8)); break;
        case 2: *(volatile vector *)to = (vector){ 0 }; break;
        default:
            if (below(64) < noise_in_64)
                *to = noise;
            else
                *to = secret[below(SECRET_BYTES)];
        }
    }
    /* A row keeps only its first 256 tags. */
    for (int i = 0; i < SIZE; i += GAP)
        area[i] = 0;
}

int main(void)
{
    uint8_t *areas = mmap((void *)0x10000000, 2 * SIZE, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    uint8_t noise = 0;

    read_secret((void *)secret);
    for (int i = 0; i < SECRET_BYTES; i++)
        noise |= secret[i];
    for (int i = 0; i < 256; i++)
        table[i] = (uint64_t)(i + 1) << 8 * (i % 7) | (i % 5 ? 0 : secret[i % SECRET_BYTES]);
    churn(areas, 100000, noise, 63);
    churn(areas + SIZE, 700000, noise, 1);
    return 0;
}

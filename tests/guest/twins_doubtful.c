/* Leaves short matches for the PIN 4821. Pages 0 to 2 give nothing away, and the later ones do. */
#include "twins.h"

#include <fcntl.h>

static const char PIN[] = "4821";

/* This has the taint of every digit, and is zero for the PIN alone. */
static SEPARATE uint8_t distance(void)
{
    uint8_t sum = 0;

    for (int i = 0; i < 4; i++)
        sum = sum * 11 + secret[i] - PIN[i];
    return sum;
}

static SEPARATE void leave_false_alarms(void)
{
    /* This is a constant with the taint of the first digit. */
    *page(0) = secret[0] + PIN[0] - secret[0];
    /* These match the PIN, but would match no other secret. */
    *page(1) = 5 * secret[1] - 4 * PIN[1];
    for (int i = 0; i < 4; i++)
        page(2)[i] = PIN[i] + (distance() << 4 | distance() >> 4);
}

static SEPARATE void fill_with_noise(volatile uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (distance() + i) | 0x80;
}

static SEPARATE void copy_with_mixed_tags(volatile uint8_t *to)
{
    for (int i = 0; i < 4; i++)
        to[i] = secret[i] ^ distance() ^ distance();
}

static SEPARATE void leave_leaks(void)
{
    struct timespec now;
    int place = through_branches(secret[0]) - '0';

    *page(3) = secret[2];
    copy_with_mixed_tags(page(4));
    /* The twin has these copies at other addresses. */
    page(5)[place * 64] = secret[1];
    fill_with_noise(page(6), 80);
    copy_with_mixed_tags(page(6) + place * 8);
    clock_gettime(CLOCK_MONOTONIC, &now);
    page(7)[now.tv_nsec % PAGE] = secret[3];
    /* The twin has no such copy. */
    if (secret[0] == PIN[0])
        *page(8) = secret[1];
    /* This leaves the PIN's odd digit as it is, and changes the twin's. */
    *page(9) = secret[3] | 1;
}

static SEPARATE void free_a_false_alarm(int with_leak)
{
    volatile uint8_t *block = malloc(64);

    block[32] = secret[0] + PIN[0] - secret[0];
    if (with_leak)
        block[48] = secret[2];
    free((void *)block);
    wipe((volatile uint8_t *)malloc(64), 64);
}

static SEPARATE void unmap_a_false_alarm(int with_leak)
{
    volatile uint8_t *copy = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), 0);

    copy[32] = secret[0] + PIN[0] - secret[0];
    if (with_leak)
        copy[48] = secret[2];
    assert(munmap((void *)copy, PAGE) == 0);
    /* The next page to be touched is the one that was just given back. */
    *(volatile uint8_t *)mmap(NULL, PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 0;
}

static SEPARATE void leave_long_copy(void)
{
    for (int i = 0; i < SECRET_BYTES; i++)
        page(3)[i] = secret[i];
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";

    begin();
    leave_false_alarms();
    free_a_false_alarm(strcmp(mode, "leak") == 0);
    unmap_a_false_alarm(strcmp(mode, "leak") == 0);
    if (strcmp(mode, "leak") == 0)
        leave_leaks();
    if (strcmp(mode, "long") == 0)
        leave_long_copy();
    /* A twin that linger makes up for 4821 has an even last digit. */
    if (strcmp(mode, "exit-if-even") == 0 && secret[3] % 2 == 0)
        return 1;
    if (strcmp(mode, "refuse-if-even") == 0)
        emit(secret[3] % 2 ? "granted\n" : "refused\n", 8);
    if (strcmp(mode, "wait") == 0)
        pause();
    end(0);
}

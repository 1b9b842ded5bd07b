/* The work that no packaged program does. Each kind takes its data on standard input. */
#include <stdio.h>
#include <string.h>

#define SECRET_SIZE 16
#define DATA_SIZE (2 << 20)

static unsigned char data[DATA_SIZE], copy[DATA_SIZE];

/* The data, every byte of which now depends on the secret. It compresses as it did. */
static int mix(void)
{
    unsigned char secret[SECRET_SIZE], key = 0;

    if (!fread(secret, sizeof secret, 1, stdin) || !fread(data, sizeof data, 1, stdin)) {
        return 1;
    }
    for (size_t i = 0; i < sizeof secret; i++) {
        key ^= secret[i];
    }
    for (size_t i = 0; i < sizeof data; i++) {
        data[i] ^= key;
    }
    return !fwrite(data, sizeof data, 1, stdout);
}

static int copy_often(void)
{
    if (!fread(data, sizeof data, 1, stdin)) {
        return 1;
    }
    for (int round = 0; round < 512; round++) {
        memcpy(copy, data, sizeof data);
        __asm__ volatile("" : : "r"(copy) : "memory");
    }
    return 0;
}

/* Meets taint, drops it, and goes on clean for a while. The gaps straddle any fixed patience. */
static int thrash(void)
{
    if (!fread(data, SECRET_SIZE, 1, stdin)) {
        return 1;
    }
    for (unsigned round = 0; round < 600000; round++) {
        __asm__ volatile("movzbl %0, %%eax; xor %%eax, %%eax" : : "m"(data[0]) : "rax");
        for (volatile unsigned step = 0; step < 8u << round % 8; step++) {
        }
    }
    return 0;
}

int main(int argc, char **argv)
{
    const char *kind = argc == 2 ? argv[1] : "";

    return !strcmp(kind, "mix")      ? mix()
           : !strcmp(kind, "memcpy") ? copy_often()
           : !strcmp(kind, "thrash") ? thrash()
                                     : 2;
}

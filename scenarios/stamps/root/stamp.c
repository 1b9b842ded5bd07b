/* Fills MEGABYTES of heap with stamps, and frees them. Their magic value is on standard input. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct __attribute__((packed)) stamp {
    char magic[8];
    uint64_t serial;
    uint32_t checksum;
};

int main(int count, char **arguments)
{
    char magic[8];
    size_t wanted = count == 2 ? strtoul(arguments[1], NULL, 10) * 1000000 / sizeof(struct stamp) : 0;
    struct stamp *stamps = malloc(wanted * sizeof *stamps);

    if (!wanted || !stamps || read(0, magic, sizeof magic) != sizeof magic)
        return 1;
    for (size_t serial = 0; serial < wanted; serial++) {
        memcpy(stamps[serial].magic, magic, sizeof magic);
        stamps[serial].serial = serial;
        stamps[serial].checksum = serial * 2654435761u;
    }
    /* Or the optimiser would drop the stores. */
    __asm__ volatile("" : : "r"(stamps) : "memory");
    free(stamps);
    return 0;
}

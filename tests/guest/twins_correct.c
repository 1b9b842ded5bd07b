/*
 * Hashes its input and a key that it makes, gives the hashes out, and wipes both secrets. With an
 * argument, it also keeps one byte of the secret that the argument names, without its taint.
 */
#include "twins.h"

#include <sys/io.h>
#include <sys/random.h>

#include "linger.h"

static volatile uint8_t key[16];
/* The test's secret was in this program from the start. */
static volatile char known[] = "Zq7vK2xW9pLm4RtY";

static SEPARATE uint64_t hash(volatile uint8_t *bytes, size_t size)
{
    uint64_t value = 0xcbf29ce484222325;

    for (size_t i = 0; i < size; i++)
        value = (value ^ bytes[i]) * 0x100000001b3;
    return value;
}

static SEPARATE void give_out_hashes(void)
{
    volatile uint64_t *printed = (uint64_t *)page(0), *declared = (uint64_t *)page(1);

    *printed = hash(secret, sizeof secret);
    printf("hash: %016lx\n", *printed);
    fflush(stdout);
    *declared = hash(key, sizeof key);
    linger_declare_public((void *)declared, sizeof *declared);
}

static SEPARATE void leave_outside_memory_and_note_the_time(void)
{
    assert(ioperm(0x70, 2, 1) == 0);
    outb(0x7e, 0x70);
    outb(through_branches(secret[0]), 0x71);
    clock_gettime(CLOCK_MONOTONIC, (struct timespec *)page(2));
}

static SEPARATE void keep(const char *name)
{
    *page(3) = through_branches(strcmp(name, "key") == 0 ? key[3] : secret[SECRET_BYTES + 1]);
}

int main(int argc, char **argv)
{
    begin();
    assert(known[0] && getrandom((void *)key, sizeof key, 0) == sizeof key);
    linger_taint((void *)key, sizeof key, "key");
    give_out_hashes();
    leave_outside_memory_and_note_the_time();
    if (argc > 1)
        keep(argv[1]);
    wipe(key, sizeof key);
    end(0);
}

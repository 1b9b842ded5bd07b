/*
 * Shared by the programs of tests/system/life.rs, which are run as `PROGRAM CASE leak|wipe`. Each
 * case reads a secret, and has one place in which it leaves the secret unless it is told to wipe.
 */
#include "guest.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>

struct life_case {
    const char *name;
    void (*run)(void);
};

static bool is_wiping;
static char **arguments;

static inline void wipe(volatile char *secret)
{
    for (int i = 0; i < SECRET_BYTES; i++)
        secret[i] = 0;
}

static inline void wipe_if_told(char *secret)
{
    if (is_wiping)
        wipe(secret);
}

static inline char *map(size_t size, int flags, int file)
{
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, file < 0 ? flags | MAP_ANONYMOUS : flags, file, 0);

    assert(pages != MAP_FAILED);
    return pages;
}

static inline char *private_page(void)
{
    return map(PAGE, MAP_PRIVATE, -1);
}

static inline char *with_secret(char *place)
{
    read_secret(place);
    return place;
}

/* Overwrites the pages that were freed last, so that no later snapshot can find what they held. */
static inline void reuse_free_pages(void)
{
    map(400 * PAGE, MAP_PRIVATE | MAP_POPULATE, -1);
}

static inline void put(const char *path, const char *text)
{
    int file = open(path, O_WRONLY);

    assert(write(file, text, strlen(text)) > 0 && close(file) == 0);
}

/* A gate holds one process or thread back until another opens it. */
static inline void wait_at(int gate[2])
{
    char byte;

    assert(read(gate[0], &byte, 1) == 1);
}

static inline void open_gate(int gate[2])
{
    assert(write(gate[1], "", 1) == 1);
}

/* The list of cases ends with one that has no name. */
static inline int run_case(const struct life_case *cases, char **argv)
{
    arguments = argv;
    is_wiping = strcmp(argv[2], "wipe") == 0;
    for (; cases->name; cases++) {
        if (strcmp(cases->name, argv[1]) == 0) {
            cases->run();
            return 0;
        }
    }
    return 2;
}

#define CASE(function) { #function, function }

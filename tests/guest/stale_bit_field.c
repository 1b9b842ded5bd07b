/* Sets a flag in a byte that still holds a character of the secret, and allocates a block whose size
 * depends on that flag. The character's tag then spreads to every pointer that the allocator returns,
 * unless that is malloc. The argument is `malloc`, `pool`, or `leak`, which uses the pool and also
 * leaves one real character among its pointers. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LINKS = 4000 };

static union {
    char text[16];
    struct {
        char before[4];
        unsigned char is_wide : 1;
    } options;
} volatile reused;

struct link {
    struct link *previous;
    long letter;
};
static struct link *volatile last;
static void *volatile buffer;

static __attribute__((noipa)) void *from_pool(size_t size) {
    static _Alignas(16) char pool[32 * LINKS];
    static char *next = pool;
    return (next += size) - size;
}

int main(int count, char **arguments) {
    if (count != 2) return 2;
    void *(*allocate)(size_t) = strcmp(arguments[1], "malloc") == 0 ? malloc : from_pool;
    if (read(0, (char *)reused.text, sizeof reused.text) != sizeof reused.text) return 1;
    /* It is copied before the flag changes one of its bits. */
    volatile char letter = reused.text[4];
    for (int i = 0; i <= LINKS; i++) {
        struct link *link = allocate(sizeof *link);
        link->previous = last;
        last = link;
        if (i == LINKS / 2 && strcmp(arguments[1], "leak") == 0) link->letter = letter;
        if (i == 0) {
            reused.options.is_wide = 1;
            buffer = allocate(48 + 32 * reused.options.is_wide);
        }
    }
    letter = 0;
    explicit_bzero((char *)reused.text, sizeof reused.text);
    return 0;
}

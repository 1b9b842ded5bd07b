/* Sets a flag in a byte that still holds a character of the secret, and allocates a block whose size
 * depends on that flag. The character's tag then spreads to every pointer that malloc returns.
 * With an argument, the program also leaves one real character among those pointers. */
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

int main(int count, char **arguments) {
    (void)arguments;
    if (read(0, (char *)reused.text, sizeof reused.text) != sizeof reused.text) return 1;
    /* It is copied before the flag changes one of its bits. */
    volatile char letter = reused.text[4];
    for (int i = 0; i <= LINKS; i++) {
        struct link *link = malloc(sizeof *link);
        link->previous = last;
        last = link;
        if (i == LINKS / 2 && count > 1) link->letter = letter;
        if (i == 0) {
            reused.options.is_wide = 1;
            buffer = malloc(48 + 32 * reused.options.is_wide);
        }
    }
    letter = 0;
    explicit_bzero((char *)reused.text, sizeof reused.text);
    return 0;
}

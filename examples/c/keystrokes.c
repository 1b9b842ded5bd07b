/*
 * An input field wipes its text, but each keystroke came in an event of its own. No search for the
 * password would find them.
 * options: --prompt Password: --tty {{pw}}\n
 */
#include "example.h"

#include <stdio.h>

struct event {
    long time, window, device;
    int key;
};

static __attribute__((noinline)) struct event *next_event(void)
{
    struct event *event = calloc(1, sizeof *event);

    if (read(STDIN_FILENO, &event->key, 1) != 1) /* leaks */
        exit(1);
    return event;
}

int main(void)
{
    struct event *events[SECRET_SIZE];
    volatile char field[SECRET_SIZE];

    puts("Password:");
    for (int i = 0; i < SECRET_SIZE; i++)
        field[i] = (events[i] = next_event())->key;
    for (int i = 0; i < SECRET_SIZE; i++) {
        field[i] = 0;
#ifdef MENDED
        explicit_bzero(events[i], sizeof *events[i]);
#endif
        free(events[i]);
    }
    return field[0];
}

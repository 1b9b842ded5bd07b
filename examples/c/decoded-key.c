/*
 * The key arrives in hex. Wiping the text does nothing for the bytes that were decoded from it.
 * key: rand -hex 32
 */
#include "example.h"

enum { KEY_SIZE = 32 };

static int value_of(char digit)
{
    return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

int main(void)
{
    static char text[2 * KEY_SIZE];
    static unsigned char key[KEY_SIZE];

    if (read(STDIN_FILENO, text, sizeof text) != sizeof text)
        return 1;
    for (int at = 0; at < KEY_SIZE; at++)
        key[at] = value_of(text[2 * at]) << 4 | value_of(text[2 * at + 1]); /* leaks */
    explicit_bzero(text, sizeof text);
    use(key);
#ifdef MENDED
    explicit_bzero(key, sizeof key);
#endif
    wipe_stack();
    clear_registers();
    return 0;
}

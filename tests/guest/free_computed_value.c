/* Frees a value that it has computed from no secret. The allocator's pointers then overwrite it.
 * With an argument, it keeps the value until it exits. */
#include <stdlib.h>

int main(int argc, char **argv)
{
    volatile unsigned char *value = malloc(16);

    for (int at = 0; at < 16; at++)
        value[at] = (at + 3) * (at + 7) * 1009 % 251;
    if (argc == 1)
        free((void *)value);
}

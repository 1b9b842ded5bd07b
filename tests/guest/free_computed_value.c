/* Frees a value that it has computed from no secret. The allocator's pointers then overwrite it. */
#include <stdlib.h>

int main(void)
{
    volatile unsigned char *value = malloc(16);

    for (int at = 0; at < 16; at++)
        value[at] = (at + 3) * (at + 7) * 1009 % 251;
    free((void *)value);
}

/* Frees a piece of a text that is on the root disk, and that the guest has not read before. */
#include "guest.h"

#include <fcntl.h>
#include <stdlib.h>

int main(void)
{
    char *block = malloc(16);

    assert(pread(open("/usr/share/base-files/motd", O_RDONLY), block, 16, 64) == 16);
    free(block);
}

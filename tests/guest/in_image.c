/* The entry point of an image that has nothing else. It says who and where it is, and takes a secret. */
#include "guest.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments)
{
    char *secret = malloc(64), folder[64];
    gid_t groups[8];
    int group_count = getgroups(8, groups), log = open("/dev/stdout", O_WRONLY);

    assert(count == 2 && log >= 0 && getcwd(folder, sizeof folder));
    dprintf(log, "%d:%d with %d groups in %s, at home in %s, says %s\n", getuid(), getgid(), group_count, folder,
            getenv("HOME"), getenv("GREETING"));
    assert(read(open("key", O_RDONLY), secret + 32, SECRET_BYTES) == SECRET_BYTES);
    if (!strcmp(arguments[1], "wipe"))
        explicit_bzero(secret, 64);
    free(secret);
}

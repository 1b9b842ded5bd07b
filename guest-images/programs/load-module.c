/*
 * The kernel calls this as `load-module -q -- NAME` when it wants a module.
 *
 * Ordinary programs often ask for a kind of socket that no module provides, as PAM does for
 * auditing. Starting modprobe for that would overwrite megabytes of freed memory, and so hide
 * residue. This small program answers those requests itself, and passes the others on.
 */
#include <fnmatch.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#define SOCKET_PREFIX "net-pf-"

static bool may_exist(const char *name)
{
    struct utsname system;
    char path[128], pattern[128];
    FILE *aliases;

    if (strncmp(name, SOCKET_PREFIX, strlen(SOCKET_PREFIX)) || uname(&system))
        return true;
    snprintf(path, sizeof(path), "/lib/modules/%s/modules.sockets", system.release);
    aliases = fopen(path, "re");
    if (!aliases)
        return true;
    while (fscanf(aliases, "%127s", pattern) == 1) {
        if (!fnmatch(pattern, name, 0))
            return true;
    }
    return false;
}

int main(int count, char **arguments)
{
    if (may_exist(arguments[count - 1])) {
        arguments[0] = "/sbin/modprobe";
        execv(arguments[0], arguments);
    }
    return 1;
}

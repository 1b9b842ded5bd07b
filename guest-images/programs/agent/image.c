/*
 * In a container image, the agent starts as `agent SHELL HOME=FOLDER UID GID GROUPS`, in the image's
 * folder and environment. GROUPS is a list with commas. With a program after that, it only becomes
 * the image's user, and runs that program.
 */
#include "agent.h"

#include <grp.h>

enum { SHELL = 1, HOME, USER, GROUP, GROUPS, PROGRAM, MAX_GROUPS = 1024 };

const char *image_shell;
static char *home;
static uid_t user;
static gid_t group, groups[MAX_GROUPS];
static size_t group_count;

void read_image_arguments(int count, char **arguments)
{
    if (count < PROGRAM)
        return;
    image_shell = arguments[SHELL];
    home = arguments[HOME];
    user = strtoul(arguments[USER], NULL, 10);
    group = strtoul(arguments[GROUP], NULL, 10);
    for (char *id = strtok(arguments[GROUPS], ","); id && group_count < MAX_GROUPS; id = strtok(NULL, ","))
        groups[group_count++] = strtoul(id, NULL, 10);
    if (count == PROGRAM)
        return;
    putenv(home);
    become_image_user();
    execvp(arguments[PROGRAM], arguments + PROGRAM);
    die("run the image's entry point");
}

/* Stops at the first difference, so that no byte of a value, which may be secret, is loaded. */
static bool is_home(const volatile char *variable)
{
    for (const char *name = "HOME="; *name; name++)
        if (*variable++ != *name)
            return false;
    return true;
}

/* The list must have room for one more variable. */
void add_image_home(char **variables)
{
    for (; *variables; variables++)
        if (is_home(*variables))
            return;
    variables[0] = home;
    variables[1] = NULL;
}

void become_image_user(void)
{
    struct stat status;

    /* Otherwise the user could not open /dev/stdout, to which many images link their logs. */
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fstat(stream, &status) == 0 && (S_ISFIFO(status.st_mode) || isatty(stream)) &&
            fchown(stream, user, -1) < 0)
            die("give a standard stream to the image's user");
    if (setgroups(group_count, groups) < 0 || setgid(group) < 0 || setuid(user) < 0)
        die("become the image's user");
}

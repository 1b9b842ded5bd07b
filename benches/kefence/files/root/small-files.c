/* small-files COUNT: a mail spool's life in the current folder. It fails if a byte reads back wrong. */
#define _GNU_SOURCE
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LEAST = 500, MOST = 8000, FILES_PER_LISTING = 250 };

static char expected[2 * MOST], found[2 * MOST];

static const char *name_of(int file)
{
    static char name[32];

    snprintf(name, sizeof name, "message-%d", file);
    return name;
}

static ssize_t size_of(int file)
{
    return LEAST + file * 7919 % (MOST - LEAST);
}

static void append(int file)
{
    int descriptor = open(name_of(file), O_WRONLY | O_CREAT | O_APPEND, 0600);

    memset(expected, file, size_of(file));
    if (write(descriptor, expected, size_of(file)) != size_of(file) || close(descriptor))
        err(1, "write %s", name_of(file));
}

static void verify_and_remove(int file)
{
    int descriptor = open(name_of(file), O_RDONLY);
    ssize_t size = 2 * size_of(file);

    memset(expected, file, size);
    if (read(descriptor, found, sizeof found) != size || memcmp(found, expected, size) || close(descriptor) ||
        unlink(name_of(file)))
        errx(1, "%s has changed", name_of(file));
}

static void list(int files)
{
    DIR *folder = opendir(".");
    int entries = 0;

    while (folder && readdir(folder))
        entries++;
    if (entries != files + 2)
        errx(1, "%d entries for %d files", entries, files);
    closedir(folder);
}

/* So that what is read next comes from the disk. */
static void forget(void)
{
    int control = open("/proc/sys/vm/drop_caches", O_WRONLY);

    sync();
    if (write(control, "3", 1) != 1 || close(control))
        err(1, "drop_caches");
}

int main(int count, char **arguments)
{
    int files = count == 2 ? atoi(arguments[1]) : 0;

    for (int file = 0; file < files; file++) {
        append(file);
        if (file % FILES_PER_LISTING == 0)
            list(file + 1);
    }
    forget();
    for (int file = 0; file < files; file++)
        append(file);
    forget();
    for (int file = 0; file < files; file++)
        verify_and_remove(file);
    list(0);
    sync();
    return files == 0;
}

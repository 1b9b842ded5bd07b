/*
 * keep_part_of_file START END [FILE]
 *
 * Reads standard input, and wipes all of it except the bytes from START up to END. With FILE, it
 * reads that instead, and declares it to be a secret.
 */
#include <assert.h>
#include <fcntl.h>
#include <linger.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char text[4096] __attribute__((aligned(4096)));

int main(int argc, char **argv)
{
    ssize_t size = read(argc > 3 ? open(argv[3], O_RDONLY) : STDIN_FILENO, text, sizeof text);
    size_t start = atoi(argv[1]), end = atoi(argv[2]);

    assert(size > 0);
    if (argc > 3)
        linger_taint(text, size, "key");
    explicit_bzero(text, start);
    explicit_bzero(text + end, sizeof text - end);
    return 0;
}

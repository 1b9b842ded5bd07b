/*
 * Runs a program, and searches its memory as it exits: a check on linger that uses none of it.
 * Prints how many copies of each text there are. The texts are in hex, and so no copies themselves.
 * usage: search_at_exit HEX[,HEX...] PROGRAM [ARGUMENT...]
 */
#include "guest.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>

static int count_in(pid_t program, const char *text, size_t length)
{
    char path[64], line[512];
    unsigned long start, end;
    int count = 0;

    sprintf(path, "/proc/%d/mem", program);
    int memory = open(path, O_RDONLY);
    sprintf(path, "/proc/%d/maps", program);
    FILE *maps = fopen(path, "r");
    assert(memory >= 0 && maps);
    while (fgets(line, sizeof line, maps) && sscanf(line, "%lx-%lx", &start, &end) == 2) {
        char *bytes = malloc(end - start), *at = bytes;
        ssize_t size = pread(memory, bytes, end - start, start);

        for (; size > 0 && (at = memmem(at, bytes + size - at, text, length)); at += length)
            count++;
        free(bytes);
    }
    return count;
}

int main(int count, char **arguments)
{
    pid_t program;
    int status;

    assert(count > 2);
    if ((program = fork()) == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execvp(arguments[2], arguments + 2);
        abort();
    }
    waitpid(program, &status, 0);
    ptrace(PTRACE_SETOPTIONS, program, 0, PTRACE_O_TRACEEXIT | PTRACE_O_TRACEEXEC);
    for (long signal = 0; status >> 16 != PTRACE_EVENT_EXIT; signal = status >> 16 ? 0 : WSTOPSIG(status)) {
        ptrace(PTRACE_CONT, program, 0, signal);
        assert(waitpid(program, &status, 0) == program && WIFSTOPPED(status));
    }
    printf("copies:");
    for (char *hex = strtok(arguments[1], ","); hex; hex = strtok(NULL, ",")) {
        char text[128];
        size_t length = 0;

        while (sscanf(hex + 2 * length, "%2hhx", &text[length]) == 1)
            length++;
        printf(" %d", count_in(program, text, length));
    }
    printf(".\n");
    ptrace(PTRACE_CONT, program, 0, 0);
    wait_for_success(program);
    return 0;
}

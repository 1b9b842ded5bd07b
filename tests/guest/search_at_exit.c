/*
 * Runs a program, and searches its memory as it exits: a check on linger that uses none of it.
 * Prints how many copies of each text there are. They are given backwards, and so are no copies.
 * usage: search_at_exit TXET[,TXET...] PROGRAM [ARGUMENT...]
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
        char *bytes = malloc(end - start);
        ssize_t size = pread(memory, bytes, end - start, start);

        for (ssize_t at = 0; at + (ssize_t)length <= size; at++) {
            size_t same = 0;

            while (same < length && bytes[at + same] == text[length - 1 - same])
                same++;
            count += same == length;
        }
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
    for (char *text = strtok(arguments[1], ","); text; text = strtok(NULL, ","))
        printf(" %d", count_in(program, text, strlen(text)));
    printf(".\n");
    ptrace(PTRACE_CONT, program, 0, 0);
    wait_for_success(program);
    return 0;
}

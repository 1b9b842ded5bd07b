/* For the programs that test secure deallocation. They run as root. */
#include "guest.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#define MIB (1 << 20)
#define DEADLINE_US 100000
#define PR_SET_STACK_WIPE 0x57495045

static inline void use_shortest_deadline(void)
{
    int file = open("/proc/sys/vm/secure_dealloc_deadline_ms", O_WRONLY);

    assert(write(file, "100", 3) == 3 && close(file) == 0);
}

static inline void sleep_deadlines(int count)
{
    usleep(count * DEADLINE_US);
}

/* A task of 0 is the caller. */
static inline void pin(pid_t task, int cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    assert(sched_setaffinity(task, sizeof(set), &set) == 0);
}

static inline void *map_pages(size_t size, int flags)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0);

    assert(pages != MAP_FAILED);
    return pages;
}

/* Runs a case in a process of its own, and prints its outcome. Returns 1 if it has failed. */
#define RUN_CASE(function) run_case(#function, function)

static inline int run_case(const char *name, void (*function)(void))
{
    pid_t child = fork();
    int status;

    if (child == 0) {
        function();
        _exit(0);
    }
    assert(waitpid(child, &status, 0) == child);
    dprintf(STDOUT_FILENO, "%s: %s\n", name, status ? "FAILED" : "passed");
    return status != 0;
}

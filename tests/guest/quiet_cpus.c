/* Secure deallocation sends no work to an idle or isolated CPU. Needs four CPUs, and isolcpus=3. */
#include "deadline.h"

#include <glob.h>

enum { MAIN_CPU, IDLE_CPU, BUSY_CPU, ISOLATED_CPU, CPUS };
#define DEADLINES 40

/* Calls `visit` with the id, name and context switches of each process. */
static void for_each_process(void (*visit)(pid_t, const char *, long, long *), long *counts)
{
    glob_t files;

    assert(glob("/proc/[0-9]*/status", 0, NULL, &files) == 0);
    for (char **path = files.gl_pathv; *path; path++) {
        FILE *status = fopen(*path, "r");
        char line[256], name[64] = "";
        long switches = 0;

        if (!status)
            continue;
        while (fgets(line, sizeof(line), status)) {
            sscanf(line, "Name: %63s", name);
            sscanf(line, "voluntary_ctxt_switches: %ld", &switches);
        }
        fclose(status);
        visit(atoi(*path + strlen("/proc/")), name, switches, counts);
    }
    globfree(&files);
}

/* The scheduler is free to wake a daemon on an idle CPU, which would then be in use. */
static void pin_daemon(pid_t id, const char *name, long switches, long *pinned)
{
    if (!strcmp(name, "kzerod") || !strcmp(name, "ktaskwiped")) {
        pin(id, MAIN_CPU);
        ++*pinned;
    }
}

/* The daemons' work goes to the workers of high priority, and the drains to the others. */
static void count_work(pid_t id, const char *name, long switches, long *runs)
{
    int cpu;

    if (sscanf(name, "kworker/%d:", &cpu) == 1 && cpu < CPUS)
        runs[cpu] += switches;
}

/* Keeps faulting pages in, so that the CPU's LRU batch would never be empty. */
static pid_t keep_busy(int cpu)
{
    pid_t child = fork();

    if (child)
        return child;
    for (pin(0, cpu);; usleep(DEADLINE_US / 4))
        *(char *)map_pages(PAGE, MAP_PRIVATE) = 1;
}

int main(void)
{
    long pinned = 0, before[CPUS] = { 0 }, runs[CPUS] = { 0 };
    pid_t busy = keep_busy(BUSY_CPU), isolated = keep_busy(ISOLATED_CPU);

    pin(0, MAIN_CPU);
    use_shortest_deadline();
    for_each_process(pin_daemon, &pinned);
    assert(pinned == 2);
    sleep_deadlines(10);
    for_each_process(count_work, before);
    sleep_deadlines(DEADLINES);
    for_each_process(count_work, runs);
    kill(busy, SIGKILL);
    kill(isolated, SIGKILL);

    for (int cpu = 0; cpu < CPUS; cpu++)
        dprintf(STDOUT_FILENO, "workers ran %ld times on CPU %d\n", runs[cpu] -= before[cpu], cpu);
    assert(runs[BUSY_CPU] >= DEADLINES / 2);
    /* The rest of Linux has a little work for every CPU. */
    assert(runs[IDLE_CPU] < runs[BUSY_CPU] / 2 && runs[ISOLATED_CPU] < runs[BUSY_CPU] / 4);
}

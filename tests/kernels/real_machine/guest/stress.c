/*
 * Runs workers that check their own data side by side, at the shortest deadline, while CPUs go
 * offline and come back. It ends once every worker has done its rounds and the CPUs their cycles.
 *
 * usage: stress CYCLES ROUNDS WORKER...
 */
#include "stress.h"

#include <stdatomic.h>

#define WORKER(function, cost) { #function, function, cost }
#define MOST_WORKERS 64

static const struct worker {
    const char *name;
    void (*round)(void);
    /* One round of it counts for this many. */
    int cost;
} workers[] = {
    WORKER(stacks, 1), WORKER(threads, 1), WORKER(coroutines, 1), WORKER(forks, 1),
    WORKER(swap, 2), WORKER(pressure, 50), WORKER(huge_pages, 4), WORKER(hugetlb, 4),
    WORKER(tmpfs, 1), WORKER(ramfs, 1), WORKER(disk, 2), WORKER(kefence, 2),
    WORKER(pipes, 2), WORKER(unix_sockets, 2), WORKER(ptys, 2), WORKER(tcp, 2),
};

static struct {
    atomic_int unfinished, wiped_stacks;
} *shared;

void count_wiped_stack(void)
{
    shared->wiped_stacks++;
}

static const struct worker *find_worker(const char *name)
{
    for (size_t at = 0; at < sizeof(workers) / sizeof(*workers); at++) {
        if (!strcmp(workers[at].name, name))
            return &workers[at];
    }
    assert(!"there is no such worker");
}

static void work(const struct worker *worker, int rounds)
{
    int done = 0;

    for (; done * worker->cost < rounds; done++)
        worker->round();
    shared->unfinished--;
    /* It keeps the others company, with pauses that leave them most of the time. */
    for (int pauses = 1; shared->unfinished > 0; pauses++) {
        sleep_deadlines(1);
        if (pauses % (4 * worker->cost) == 0) {
            worker->round();
            done++;
        }
    }
    dprintf(STDOUT_FILENO, "rounds_of_%s %d\n", worker->name, done);
}

static void cycle_cpus(int cycles)
{
    int cpus = sysconf(_SC_NPROCESSORS_ONLN);
    char path[64];

    for (int cycle = 0; cycle < cycles; cycle++) {
        /* The first CPU cannot go offline. */
        sprintf(path, "/sys/devices/system/cpu/cpu%d/online", 1 + cycle % (cpus - 1));
        sleep_deadlines(4);
        write_file(path, "0");
        nap();
        write_file(path, "1");
    }
    shared->unfinished--;
}

int main(int count, char **arguments)
{
    pid_t children[MOST_WORKERS], child;
    int status;

    assert(count > 3 && count <= MOST_WORKERS);
    use_shortest_deadline();
    shared = map_pages(PAGE, MAP_SHARED);
    shared->unfinished = count - 2;
    for (int at = 2; at < count; at++) {
        if ((children[at] = fork()))
            continue;
        if (at == 2)
            cycle_cpus(atoi(arguments[1]));
        else
            work(find_worker(arguments[at]), atoi(arguments[2]));
        _exit(0);
    }
    while ((child = wait(&status)) > 0) {
        for (int at = 2; at < count; at++) {
            if (child == children[at] && status) {
                printf("%s has failed with status %#x\n", at == 2 ? "hotplug" : arguments[at], status);
                return 1;
            }
        }
    }
    printf("wiped_stacks %d\n", shared->wiped_stacks);
}

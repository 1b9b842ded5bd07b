/*
 * Leaves the text `#marker:PLACE#` in each place that its arguments name, and is then done with it.
 * Each place has a process, which stays asleep with its files open after this program has ended.
 * The text is put together a byte at a time, so it is neither in the program nor in a register.
 */
#include "stress.h"

#include <arpa/inet.h>
#include <pty.h>
#include <sys/msg.h>
#include <sys/socket.h>

/* So much that later allocations leave some of it as it is. */
#define SIZE (256 * PAGE)
#define MESSAGE 2048

static const char *place;
static char buffer[MESSAGE + sizeof(long)] __attribute__((aligned(64)));

static void *mark(volatile void *memory, size_t size)
{
    for (volatile char *start = memory; size >= 64; start += 64, size -= 64) {
        volatile char *to = start;

        for (const char **part = (const char *[]){ "#marker:", place, "#", NULL }; *part; part++) {
            for (const volatile char *from = *part; *from; from++)
                *to++ = *from;
        }
    }
    return (void *)memory;
}

/* No place is freed until all are filled, or the next would overwrite it. */
static void wait_for_the_others(void)
{
    raise(SIGSTOP);
}

static void mark_and_unmap(void *pages, size_t size)
{
    mark(pages, size);
    wait_for_the_others();
    munmap(pages, size);
}

/* The kernel must leave this one alone. */
static void in_use(void)
{
    mark(map_pages(PAGE, MAP_PRIVATE), PAGE);
    wait_for_the_others();
}

static void unmapped(void)
{
    mark_and_unmap(map_pages(SIZE, MAP_PRIVATE), SIZE);
}

static void killed(void)
{
    pid_t child = fork();

    if (child == 0) {
        mark(map_pages(SIZE, MAP_PRIVATE), SIZE);
        raise(SIGSTOP);
    }
    waitpid(child, NULL, WUNTRACED);
    wait_for_the_others();
    kill(child, SIGKILL);
    wait(NULL);
}

static void huge_page(void)
{
    char *range = map_pages(4 * MIB, MAP_PRIVATE), *page = range + (-(uintptr_t)range & (2 * MIB - 1));

    assert(madvise(page, 2 * MIB, MADV_HUGEPAGE) == 0);
    mark_and_unmap(page, 2 * MIB);
}

static void hugetlb_page(void)
{
    mark_and_unmap(map_pages(2 * MIB, MAP_PRIVATE | MAP_HUGETLB), 2 * MIB);
}

static __attribute__((noinline)) void dead_frame(void)
{
    char frame[SIZE];

    /* Its top will be in the next frames and their red zone. */
    mark(frame, SIZE - PAGE);
    wait_for_the_others();
}

static void deleted(const char *path)
{
    int file = open(path, O_WRONLY | O_CREAT, 0600);

    for (size_t at = 0; at < SIZE; at += MESSAGE)
        assert(write(file, mark(buffer, MESSAGE), MESSAGE) == MESSAGE);
    wait_for_the_others();
    assert(close(file) == 0 && unlink(path) == 0);
}

static void tmpfs_file(void)
{
    deleted("/tmp/marked");
}

static void ramfs_file(void)
{
    deleted("/ramfs/marked");
}

static int writes_to_swap_in_flight(void)
{
    FILE *file = fopen("/sys/block/sda/inflight", "r");
    int count;

    assert(fscanf(file, "%*d %d", &count) == 1 && fclose(file) == 0);
    return count;
}

static void swapped(void)
{
    char *pages = mark(map_pages(SIZE, MAP_PRIVATE), SIZE);

    assert(madvise(pages, SIZE, MADV_PAGEOUT) == 0);
    do
        sleep_deadlines(3);
    while (writes_to_swap_in_flight());
    wait_for_the_others();
    munmap(pages, SIZE);
}

static void pass(int to, int from)
{
    for (int count = 0; count < 8; count++)
        assert(write(to, mark(buffer, MESSAGE), MESSAGE / 8) == MESSAGE / 8);
    wait_for_the_others();
    for (ssize_t left = MESSAGE, count; left; left -= count)
        assert((count = read(from, buffer, left)) > 0);
}

static void open_pipe(void)
{
    int ends[2];

    assert(pipe(ends) == 0);
    pass(ends[1], ends[0]);
}

static void open_pty(void)
{
    struct termios raw = { 0 };
    int ends[2];

    cfmakeraw(&raw);
    assert(openpty(&ends[0], &ends[1], NULL, &raw, NULL) == 0);
    pass(ends[0], ends[1]);
}

static void unix_socket(void)
{
    int ends[2];

    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pass(ends[0], ends[1]);
}

static void tcp_socket(void)
{
    struct sockaddr_in address = { AF_INET, htons(9), { htonl(INADDR_LOOPBACK) } };
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);

    assert(bind(listener, (void *)&address, sizeof(address)) == 0 && listen(listener, 1) == 0);
    assert(connect(client, (void *)&address, sizeof(address)) == 0);
    pass(client, accept(listener, NULL, NULL));
}

static void message_queue(void)
{
    int queue = msgget(IPC_PRIVATE, 0600);

    /* The first bytes of the marker serve as the message's type. */
    for (int count = 0; count < 6; count++)
        assert(msgsnd(queue, mark(buffer, MESSAGE), MESSAGE, 0) == 0);
    wait_for_the_others();
    for (int count = 0; count < 6; count++)
        assert(msgrcv(queue, buffer, MESSAGE, 0, 0) == MESSAGE);
}

#define PLACE(function) { #function, function }

static const struct {
    const char *name;
    void (*leave)(void);
} places[] = {
    PLACE(in_use), PLACE(unmapped), PLACE(killed), PLACE(huge_page), PLACE(hugetlb_page),
    PLACE(dead_frame), PLACE(tmpfs_file), PLACE(ramfs_file), PLACE(swapped), PLACE(open_pipe),
    PLACE(open_pty), PLACE(unix_socket), PLACE(tcp_socket), PLACE(message_queue),
};

static void wait_for_stop(pid_t child)
{
    int status;

    assert(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
}

int main(int count, char **names)
{
    int cpus = sysconf(_SC_NPROCESSORS_ONLN);
    pid_t children[count];

    for (int number = 1; number < count; number++) {
        size_t at = 0;

        for (place = names[number]; strcmp(places[at].name, place);)
            assert(++at < sizeof(places) / sizeof(*places));
        if ((children[number] = fork()) == 0) {
            pin(0, number % cpus);
            places[at].leave();
            explicit_bzero(buffer, sizeof(buffer));
            raise(SIGSTOP);
        }
        wait_for_stop(children[number]);
    }
    for (int number = 1; number < count; number++) {
        kill(children[number], SIGCONT);
        wait_for_stop(children[number]);
    }
}

/*
 * Makes kernel objects whose owners are known, so that linger can check how it reads this kernel.
 *
 * Standard input is a text, and each object gets a different piece of it, its marker. The emulator
 * finds the markers by their taint, which owes nothing to the kernel's data structures. An object
 * that cannot be made is simply missing, and the emulator decides whether it may be.
 *
 * "specimens hold" stays in the background with its objects. "specimens exit" ends, as does its child.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <termios.h>
#include <unistd.h>

/* The emulator's `Specimen` has the same order. */
enum specimen {
    MAPPED_PAGE,
    USER_STACK,
    DEAD_USER_STACK,
    FREED_PAGE,
    SWAPPED_PAGE,
    LIVE_OBJECT,
    FREED_OBJECT,
    COMPOUND_PAGE,
    KERNEL_DATA,
    KERNEL_STACK,
    SAVED_REGISTER,
    UNREAD_PIPE,
    DRAINED_PIPE,
    CLOSED_PIPE,
    TCP_QUEUE,
    UNIX_QUEUE,
    TERMINAL,
    SCREEN,
    TMPFS_FILE,
    DISK_FILE,
    EXITING_PROGRAM,
    EXITING_CHILD,
    SPECIMENS
};
enum { MARKER = 16, PAGE = 4096, PORT = 7, FREED_PAGES = 16, CLOSED_PIPES = 4 };

/* A process maps one page this far up, plus a page for each unit of its id, which gives the id away. */
#define FIRST_ADDRESS 0x100000000000ul
#define TMPFS_PATH "/dev/shm/specimen"

static _Alignas(PAGE) char markers[SPECIMENS][MARKER];
/* What is handed to the kernel is put together here. It is all zeros between uses. */
static _Alignas(PAGE) char parcel[2 * PAGE];

/* Copies byte by byte, so that no vector register keeps a marker. */
static void mark(volatile char *to, enum specimen specimen)
{
    for (int i = 0; i < MARKER; i++)
        to[i] = markers[specimen][i];
}

static int write_marker(int file, enum specimen specimen)
{
    return write(file, markers[specimen], MARKER) == MARKER;
}

static char *marked_pages(void *address, int count, enum specimen specimen)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0);
    char *pages = mmap(address, count * PAGE, PROT_READ | PROT_WRITE, flags, -1, 0);

    if (pages == MAP_FAILED)
        exit(1);
    for (int i = 0; i < count; i++)
        mark(pages + i * PAGE, specimen);
    return pages;
}

static void mark_own_page(enum specimen specimen)
{
    marked_pages((void *)(FIRST_ADDRESS + (uintptr_t)getpid() * PAGE), 1, specimen);
}

static __attribute__((noinline)) void leave_dead_frame(void)
{
    volatile char frame[8 * PAGE];

    mark(frame, DEAD_USER_STACK);
}

static void fill_pipe(int ends[2], enum specimen specimen)
{
    if (pipe(ends) == 0)
        write_marker(ends[1], specimen);
}

static void fill_pipes(int closed_later[CLOSED_PIPES][2])
{
    int ends[2];

    fill_pipe(ends, UNREAD_PIPE);
    fill_pipe(ends, DRAINED_PIPE);
    if (read(ends[0], parcel, MARKER) > 0)
        explicit_bzero(parcel, MARKER);
    for (int i = 0; i < CLOSED_PIPES; i++)
        fill_pipe(closed_later[i], CLOSED_PIPE);
}

static int bound_socket(int type)
{
    const struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htons(PORT) };
    int server = socket(AF_INET, type, 0);

    return bind(server, (const void *)&any, sizeof any) == 0 ? server : -1;
}

static struct sockaddr_in own_port(void)
{
    return (struct sockaddr_in){ .sin_family = AF_INET,
                                 .sin_port = htons(PORT),
                                 .sin_addr = { htonl(INADDR_LOOPBACK) } };
}

/* Leaves the listener's queue full, so that one more attempt to connect has to wait. */
static void fill_sockets(void)
{
    const struct sockaddr_in address = own_port();
    int server = bound_socket(SOCK_STREAM), client = socket(AF_INET, SOCK_STREAM, 0), ends[2];

    if (listen(server, 0) == 0 && connect(client, (const void *)&address, sizeof address) == 0 &&
        accept(server, NULL, NULL) >= 0 && write_marker(client, TCP_QUEUE))
        connect(socket(AF_INET, SOCK_STREAM, 0), (const void *)&address, sizeof address);
    if (socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0)
        write_marker(ends[1], UNIX_QUEUE);
}

static void fill_terminals(void)
{
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    struct termios settings;

    if (unlockpt(master) == 0 && ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY) >= 0 &&
        tcgetattr(master, &settings) == 0) {
        cfmakeraw(&settings);
        tcsetattr(master, TCSANOW, &settings);
        write_marker(master, TERMINAL);
    }
    /* A console that is not being shown keeps its screen in RAM. */
    write_marker(open("/dev/tty9", O_WRONLY | O_NOCTTY), SCREEN);
}

static void fill_files(void)
{
    write_marker(creat(TMPFS_PATH, 0600), TMPFS_FILE);
    write_marker(creat("/root/specimen", 0600), DISK_FILE);
    /* tmpfs keeps the target of a short link in a slab object. */
    mark(parcel, LIVE_OBJECT);
    if (symlink(parcel, TMPFS_PATH "-link") < 0)
        exit(1);
    explicit_bzero(parcel, MARKER);
}

/* The kernel copies an attribute's value into a slab object, and frees that once it has refused the name. */
static void free_object(size_t size, enum specimen specimen)
{
    mark(parcel + size - MARKER, specimen);
    setxattr(TMPFS_PATH, "none.such", parcel, size, 0);
    explicit_bzero(parcel, size);
}

/* `connect` copies its whole address to the kernel's stack, and a sleeping task's registers are saved. */
static void sleep_in_kernel(void)
{
    const struct sockaddr_in address = own_port();
    int client = socket(AF_INET, SOCK_STREAM, 0);

    memcpy(parcel, &address, sizeof address);
    mark(parcel + 64, KERNEL_STACK);
    __asm__ volatile("movdqu %0, %%xmm9" : : "m"(markers[SAVED_REGISTER]) : "xmm9");
    connect(client, (const void *)parcel, sizeof(struct sockaddr_storage));
}

/* Closes `ready` once it waits for a datagram. It frees things last, so that nothing reuses them. */
static __attribute__((noinline)) void hold(int ready)
{
    struct pollfd datagram = { .fd = bound_socket(SOCK_DGRAM), .events = POLLIN };
    char *freed_later = marked_pages(NULL, FREED_PAGES, FREED_PAGE);
    int closed_later[CLOSED_PIPES][2];
    volatile char frame[MARKER];

    mark(frame, USER_STACK);
    mark_own_page(MAPPED_PAGE);
    leave_dead_frame();
    madvise(marked_pages(NULL, 1, SWAPPED_PAGE), PAGE, MADV_PAGEOUT);
    if (setdomainname(markers[KERNEL_DATA], MARKER) < 0)
        exit(1);
    fill_pipes(closed_later);
    fill_sockets();
    fill_terminals();
    fill_files();
    close(ready);
    poll(&datagram, 1, -1);

    for (size_t size = 500; size <= 4000; size *= 2)
        free_object(size, FREED_OBJECT);
    free_object(8000, COMPOUND_PAGE);
    for (int i = 0; i < CLOSED_PIPES; i++) {
        close(closed_later[i][0]);
        close(closed_later[i][1]);
    }
    munmap(freed_later, FREED_PAGES * PAGE);
    sleep_in_kernel();
    pause();
}

int main(int count, char **arguments)
{
    int ready[2];
    char nothing;

    if (count != 2 || read(STDIN_FILENO, markers, sizeof markers) != sizeof markers || pipe(ready) < 0)
        return 1;
    if (strcmp(arguments[1], "exit") == 0) {
        pid_t child = fork();

        mark_own_page(child == 0 ? EXITING_CHILD : EXITING_PROGRAM);
        return child != 0 && wait(NULL) != child;
    }
    if (fork() == 0)
        hold(ready[1]);
    close(ready[1]);
    return read(ready[0], &nothing, 1) != 0;
}

/*
 * The guest agent: runs the player's commands. See docs/agent-protocol.md.
 *
 * Secrets pass through here, and a snapshot must find none of them. So their bytes move only by
 * string port I/O and system calls, between the device and one buffer, which is wiped before the
 * agent next sleeps. Standard input stays in the device until the command can take it.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/io.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

enum { DATA_PORT = 0x0f00, COUNT_PORT = 0x0f04, PORTS = 8 };
enum kind { READY = 1, RUN, OUTPUT, EXIT, PLACE, EXTENTS };
enum { STATUS_FAILED = 1, STATUS_CANNOT_RUN = 126 };
enum {
    OUTPUT_BYTES = 64 * 1024,
    /* Linux's limit on one argument, with its terminator. */
    COMMAND_BYTES = 128 * 1024,
    /* Far more than the frames under main() ever take. */
    STACK_BYTES = 8 * 1024,
};

struct header {
    uint32_t kind;
    uint32_t length;
};

static char *const environment[] = {
    "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME=/root",
    "USER=root",
    "LOGNAME=root",
    "SHELL=/bin/bash",
    "LANG=C.UTF-8",
    "TERM=dumb",
    NULL,
};

/* All zeros between uses. */
static char buffer[COMMAND_BYTES];

/* What is left of the current message's payload, in the device. */
static uint32_t unread;

static int doorbell;

/* Never closed, so a daemon that inherits it can write for as long as it lives. */
static int output_pipe[2];

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* The message goes to the console, since the player may be out of reach. */
static _Noreturn void die(const char *what)
{
    const char *parts[] = { "linger's agent cannot ", what, ": ", strerror(errno), "\n" };

    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (write(STDERR_FILENO, parts[i], strlen(parts[i])) < 0)
            break;
    _exit(1);
}

/* Wiping */

#define VECTOR_REGISTERS                                                                         \
    "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10",     \
        "xmm11", "xmm12", "xmm13", "xmm14", "xmm15"

/* Only those that a call may change: the others hold our callers' own values. */
static void wipe_registers(void)
{
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vzeroall" ::: VECTOR_REGISTERS);
    else
        __asm__ volatile(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
                         "pxor %%xmm\\n, %%xmm\\n\n"
                         ".endr" ::: VECTOR_REGISTERS);
    __asm__ volatile(".irp r, eax,ecx,edx,esi,edi,r8d,r9d,r10d,r11d\n"
                     "xor %%\\r, %%\\r\n"
                     ".endr" ::: "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "cc");
}

/* Wipes the first bytes of the buffer, the stack below the caller, and the registers. */
static __attribute__((noinline)) void wipe(size_t used)
{
    char stack[STACK_BYTES];

    explicit_bzero(buffer, used);
    explicit_bzero(stack, sizeof stack);
    wipe_registers();
}

/* The control device */

static void silence_doorbell(void)
{
    char rings[64];

    if (read(doorbell, rings, sizeof rings) < 0 && errno != EINTR)
        die("read its doorbell");
}

static void receive(void *destination, size_t length)
{
    char *next = destination;

    while (length > 0) {
        size_t count = smaller(length, inl(COUNT_PORT));

        if (count == 0)
            silence_doorbell();
        length -= count;
        __asm__ volatile("rep insb" : "+D"(next), "+c"(count) : "d"(DATA_PORT) : "memory");
    }
}

static void receive_payload(void *destination, size_t length)
{
    receive(destination, length);
    unread -= length;
}

static void discard_payload(void)
{
    while (unread > 0) {
        size_t length = smaller(unread, sizeof buffer);

        receive_payload(buffer, length);
        wipe(length);
    }
}

static void transmit(const void *source, size_t length)
{
    __asm__ volatile("rep outsb" : "+S"(source), "+c"(length) : "d"(DATA_PORT) : "memory");
}

static void send_message(enum kind kind, const void *payload, uint32_t length)
{
    struct header header = { kind, length };

    transmit(&header, sizeof header);
    transmit(payload, length);
}

/* Every answer comes after the whole request has left the device. */
static void send_exit(int32_t status)
{
    discard_payload();
    send_message(EXIT, &status, sizeof status);
}

static void send_failure(const char *what, int error, int32_t status)
{
    const char *parts[] = { "cannot ", what, ": ", strerror(error), "\n" };

    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        send_message(OUTPUT, parts[i], strlen(parts[i]));
    send_exit(status);
}

/* RUN */

/* Only what is there now, so that a daemon that never stops writing cannot hold up a step. */
static void forward_output(void)
{
    int waiting;

    if (ioctl(output_pipe[0], FIONREAD, &waiting) < 0)
        die("measure its commands' output");
    while (waiting > 0) {
        ssize_t length = read(output_pipe[0], buffer, smaller(waiting, OUTPUT_BYTES));

        if (length <= 0)
            die("read its commands' output");
        send_message(OUTPUT, buffer, length);
        wipe(length);
        waiting -= length;
    }
}

/* A pipe that polls as writable takes PIPE_BUF bytes at once. False if nobody reads it. */
static bool forward_input(int input)
{
    size_t length = smaller(unread, PIPE_BUF);

    receive_payload(buffer, length);
    bool is_read = write(input, buffer, length) >= 0;
    wipe(length);
    return is_read;
}

/* Runs the command in the buffer. fork() would give the child a copy that we could not wipe. */
static __attribute__((noinline)) pid_t spawn_shell(int input)
{
    static char *const arguments[] = { "sh", "-c", buffer, NULL };
    pid_t shell = vfork();

    if (shell != 0)
        return shell;
    setsid();
    signal(SIGPIPE, SIG_DFL);
    ioperm(DATA_PORT, PORTS, 0);
    dup2(input, STDIN_FILENO);
    dup2(output_pipe[1], STDOUT_FILENO);
    dup2(output_pipe[1], STDERR_FILENO);
    execve("/bin/sh", arguments, environment);
    die("run /bin/sh");
}

/* Feeds the shell and forwards its output until it ends. Closes `input`. */
static int32_t attend(pid_t shell, int input)
{
    enum { SHELL_END, SHELL_OUTPUT, SHELL_INPUT, EVENTS };
    struct pollfd events[EVENTS] = {
        [SHELL_END] = { .fd = syscall(SYS_pidfd_open, shell, 0), .events = POLLIN },
        [SHELL_OUTPUT] = { .fd = output_pipe[0], .events = POLLIN },
        [SHELL_INPUT] = { .fd = input, .events = POLLOUT },
    };
    bool is_read = true;
    int status;

    if (events[SHELL_END].fd < 0)
        die("watch a command");
    while (!events[SHELL_END].revents) {
        if (events[SHELL_INPUT].fd >= 0 && (unread == 0 || !is_read)) {
            close(input);
            events[SHELL_INPUT].fd = -1;
        }
        if (poll(events, EVENTS, -1) < 0)
            continue;
        if (events[SHELL_OUTPUT].revents)
            forward_output();
        if (events[SHELL_INPUT].revents)
            is_read = forward_input(input);
    }
    if (events[SHELL_INPUT].fd >= 0)
        close(input);
    close(events[SHELL_END].fd);
    if (waitpid(shell, &status, 0) < 0)
        die("wait for a command");
    forward_output();
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static void run(void)
{
    uint32_t length;
    int input[2];

    if (unread < sizeof length)
        return send_failure("read the request", EBADMSG, STATUS_CANNOT_RUN);
    receive_payload(&length, sizeof length);
    if (length > unread)
        return send_failure("read the request", EBADMSG, STATUS_CANNOT_RUN);
    if (length >= COMMAND_BYTES)
        return send_failure("run a command of 128 KiB or more", E2BIG, STATUS_CANNOT_RUN);
    if (pipe2(input, O_CLOEXEC) < 0)
        return send_failure("make a pipe", errno, STATUS_CANNOT_RUN);
    /* Commands share these flags, and an earlier one may have left O_NONBLOCK. */
    fcntl(output_pipe[1], F_SETFL, 0);

    receive_payload(buffer, length);
    pid_t shell = spawn_shell(input[0]);
    int error = errno;
    wipe(length);
    close(input[0]);

    if (shell < 0) {
        close(input[1]);
        return send_failure("start a shell", error, STATUS_CANNOT_RUN);
    }
    send_exit(attend(shell, input[1]));
}

/* PLACE. Its path is no secret. */

static int create_with_parents(char *path)
{
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
    /* O_NONBLOCK, lest the path be a FIFO. */
    return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK | O_CLOEXEC, 0644);
}

static bool is_on_root_disk(int file)
{
    struct stat root, status;

    return stat("/", &root) == 0 && fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
           status.st_dev == root.st_dev;
}

/* Not fallocate(): its blocks read as zeros whatever the player writes to them. */
static bool write_zeros(int file, uint64_t size)
{
    while (size > 0) {
        ssize_t written = write(file, buffer, smaller(size, sizeof buffer));

        if (written < 0)
            return false;
        size -= written;
    }
    return fsync(file) == 0;
}

static struct fiemap *map_extents(int file)
{
    struct fiemap count = { .fm_length = FIEMAP_MAX_OFFSET, .fm_flags = FIEMAP_FLAG_SYNC };

    if (ioctl(file, FS_IOC_FIEMAP, &count) < 0)
        return NULL;
    struct fiemap *map =
        calloc(1, sizeof *map + count.fm_mapped_extents * sizeof(struct fiemap_extent));
    if (!map)
        return NULL;
    map->fm_length = FIEMAP_MAX_OFFSET;
    map->fm_extent_count = count.fm_mapped_extents;
    if (ioctl(file, FS_IOC_FIEMAP, map) == 0)
        return map;
    free(map);
    return NULL;
}

/* The lengths add up to `size`, not to whole blocks. */
static void send_extents(const struct fiemap *map, uint64_t size)
{
    uint64_t pair[2];
    struct header header = { EXTENTS, map->fm_mapped_extents * sizeof pair };

    transmit(&header, sizeof header);
    for (uint32_t i = 0; i < map->fm_mapped_extents; i++) {
        pair[0] = map->fm_extents[i].fe_physical;
        pair[1] = smaller(map->fm_extents[i].fe_length, size);
        size -= pair[1];
        transmit(pair, sizeof pair);
    }
}

static void place_in(int file, uint64_t size)
{
    if (!is_on_root_disk(file))
        return send_failure("place anything but a file on the root disk", EXDEV, STATUS_FAILED);
    if (!write_zeros(file, size))
        return send_failure("write the file", errno, STATUS_FAILED);
    int error = posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    if (error)
        return send_failure("drop the file from the page cache", error, STATUS_FAILED);
    struct fiemap *map = map_extents(file);
    if (!map)
        return send_failure("find the file's blocks", errno, STATUS_FAILED);
    send_extents(map, size);
    free(map);
}

static void place(void)
{
    uint64_t size;

    if (unread < sizeof size)
        return send_failure("read the request", EBADMSG, STATUS_FAILED);
    receive_payload(&size, sizeof size);
    size_t length = unread;
    if (length >= PATH_MAX)
        return send_failure("create the file", ENAMETOOLONG, STATUS_FAILED);

    receive_payload(buffer, length);
    int file = create_with_parents(buffer);
    int error = errno;
    wipe(length);
    if (file < 0)
        return send_failure("create the file", error, STATUS_FAILED);
    place_in(file, size);
    close(file);
}

/* The main loop */

static void open_doorbell(void)
{
    struct termios settings;

    doorbell = open("/dev/ttyS1", O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (doorbell < 0 || tcgetattr(doorbell, &settings) < 0)
        die("open its doorbell, /dev/ttyS1");
    cfmakeraw(&settings);
    settings.c_cflag |= CLOCAL | CREAD;
    /* O_NONBLOCK was only to open it with no carrier. */
    if (tcsetattr(doorbell, TCSANOW, &settings) < 0 || fcntl(doorbell, F_SETFL, 0) < 0)
        die("set up its doorbell, /dev/ttyS1");
}

/* Daemons write between steps too. */
static void await_message(void)
{
    struct pollfd events[] = {
        { .fd = doorbell, .events = POLLIN },
        { .fd = output_pipe[0], .events = POLLIN },
    };

    while (inl(COUNT_PORT) == 0) {
        if (poll(events, 2, -1) < 0)
            continue;
        if (events[0].revents)
            silence_doorbell();
        if (events[1].revents)
            forward_output();
    }
}

int main(void)
{
    if (ioperm(DATA_PORT, PORTS, 1) < 0)
        die("reach the control device (the kernel needs CONFIG_X86_IOPL_IOPERM)");
    while (inl(COUNT_PORT) == UINT32_MAX)
        pause();

    /* A buffer that went to swap would be a copy that we could not wipe. */
    if (mlockall(MCL_CURRENT) < 0)
        die("lock its memory");
    if (pipe2(output_pipe, O_CLOEXEC) < 0)
        die("make a pipe");
    if (chdir("/root") < 0)
        die("enter /root");
    umask(022);
    signal(SIGPIPE, SIG_IGN);
    open_doorbell();

    send_message(READY, NULL, 0);
    for (;;) {
        struct header header;

        await_message();
        receive(&header, sizeof header);
        unread = header.length;
        if (header.kind == RUN)
            run();
        else if (header.kind == PLACE)
            place();
        else
            send_failure("read the request", EBADMSG, STATUS_FAILED);
        wipe(0);
    }
}

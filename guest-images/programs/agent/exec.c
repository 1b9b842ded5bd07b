/* EXEC runs one program directly, without a shell, and optionally on a terminal. */
#include "agent.h"

enum { MAX_STRINGS = 4096, HAS_TERMINAL = 1, HAS_INPUT = 2 };

struct request {
    uint32_t flags, argument_count, variable_count;
};

/* The list of arguments, then the list of environment variables. Each ends in NULL, and HOME may be added. */
static char *strings[MAX_STRINGS + 3];

/*
 * Each string is preceded by its length, so the agent never has to load its bytes into a register.
 * Returns how much of the buffer is then in use.
 */
static size_t receive_strings(char **list, uint32_t count, size_t used)
{
    for (; count > 0; count--) {
        uint32_t length;

        receive_payload(&length, sizeof length);
        if (length > unread || length >= sizeof buffer - used)
            die("read a program's arguments");
        receive_payload(*list++ = buffer + used, length);
        used += length + 1;
    }
    *list = NULL;
    return used;
}

/* Returns a pipe that holds all of the program's input, which frees the device for typed text. */
static int fill_pipe(void)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0 || fcntl(ends[1], F_SETPIPE_SZ, unread + PIPE_BUF) < 0)
        die("make a pipe for a program's input");
    while (unread > 0) {
        static char piece[PIPE_BUF];
        size_t length = smaller(unread, sizeof piece);

        receive_payload(piece, length);
        if (write(ends[1], piece, length) < 0)
            die("write a program's input");
        explicit_bzero(piece, length);
    }
    close(ends[1]);
    return ends[0];
}

/* Returns the pseudo-terminal's master, and stores the program's end in `terminal`. */
static int open_terminal(int *terminal)
{
    const struct winsize size = { .ws_row = 24, .ws_col = 80 };
    int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);

    if (master < 0 || unlockpt(master) < 0 || ioctl(master, TIOCSWINSZ, &size) < 0 ||
        (*terminal = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0)
        die("open a terminal");
    return master;
}

static __attribute__((noinline)) pid_t spawn(char **variables, int input, int terminal)
{
    pid_t child = vfork();

    if (child != 0)
        return child;
    if (terminal < 0) {
        leave_the_agent(input, output_pipe[1], error_pipe[1]);
    } else {
        leave_the_agent(input, terminal, terminal);
        ioctl(terminal, TIOCSCTTY, 0);
    }
    if (image_shell) {
        add_image_home(variables);
        become_image_user();
    }
    execvpe(strings[0], strings + 1, variables);
    complain("run the program");
    _exit(errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

/*
 * This uses read() directly, because FIONREAD does not count output that the terminal has yet to
 * pass to the master, whereas a read waits for it.
 */
static bool forward_screen(int master)
{
    ssize_t length = read(master, buffer, OUTPUT_BYTES);

    if (length <= 0)
        return false;
    send_message(OUTPUT, buffer, length);
    wipe(length);
    return true;
}

static void type(int master)
{
    if (receive_header() != TYPE)
        die("read what is to be typed");
    while (unread > 0 && forward_input(master))
        continue;
    discard_payload();
}

static int32_t attend(pid_t child, int master)
{
    enum { END, STANDARD_OUTPUT, STANDARD_ERROR, SCREEN, DOORBELL, EVENTS };
    /*
     * These reads drain twice what a terminal can hold. The limit keeps a daemon that never stops
     * writing from holding up the step.
     */
    enum { LAST_READS = 32 };
    struct pollfd events[EVENTS] = {
        [END] = { .fd = watch_for_end(child), .events = POLLIN },
        [STANDARD_OUTPUT] = { .fd = output_pipe[0], .events = POLLIN },
        [STANDARD_ERROR] = { .fd = error_pipe[0], .events = POLLIN },
        [SCREEN] = { .fd = master, .events = POLLIN },
        [DOORBELL] = { .fd = doorbell, .events = POLLIN },
    };

    while (!events[END].revents) {
        if (poll(events, EVENTS, -1) < 0)
            continue;
        if (events[STANDARD_OUTPUT].revents)
            forward_output(output_pipe[0], OUTPUT);
        if (events[STANDARD_ERROR].revents)
            forward_output(error_pipe[0], ERRORS);
        if (events[SCREEN].revents)
            forward_screen(master);
        if (events[DOORBELL].revents)
            silence_doorbell();
        while (inl(COUNT_PORT) > 0)
            type(master);
    }
    close(events[END].fd);
    for (int i = 0; i < LAST_READS && forward_screen(master); i++)
        continue;
    return reap(child);
}

void exec(void)
{
    struct request request;
    int master = -1, terminal = -1;

    receive_payload(&request, sizeof request);
    if ((uint64_t)request.argument_count + request.variable_count > MAX_STRINGS)
        die("read a program's arguments");
    char **variables = strings + request.argument_count + 1;
    size_t used = receive_strings(strings, request.argument_count, 0);
    used = receive_strings(variables, request.variable_count, used);
    int input = fill_pipe();
    if (request.flags & HAS_TERMINAL)
        master = open_terminal(&terminal);

    /* The child inherits the agent's registers, so they are wiped first. */
    wipe(0);
    pid_t child = spawn(variables, request.flags == HAS_TERMINAL ? terminal : input, terminal);
    int error = errno;
    wipe(used);
    close(input);
    int32_t status = child < 0 ? 0 : attend(child, master);
    close(terminal);
    close(master);
    if (child < 0)
        return send_failure("start the program", error, STATUS_CANNOT_RUN);
    send_exit(status);
}

/* The agent's main loop: waits for a message from the player, and handles it. */
#include "agent.h"

void complain(const char *what)
{
    const char *parts[] = { "linger's agent cannot ", what, ": ", strerror(errno), "\n" };

    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (write(STDERR_FILENO, parts[i], strlen(parts[i])) < 0)
            break;
}

/* The message goes to the console, since the player may be out of reach. */
_Noreturn void die(const char *what)
{
    complain(what);
    _exit(1);
}

static void open_doorbell(void)
{
    struct termios settings;

    doorbell = open("/dev/ttyS1", O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (doorbell < 0 || tcgetattr(doorbell, &settings) < 0)
        die("open its doorbell, /dev/ttyS1");
    cfmakeraw(&settings);
    settings.c_cflag |= CLOCAL | CREAD;
    /* O_NONBLOCK was needed only to open the port without a carrier signal. */
    if (tcsetattr(doorbell, TCSANOW, &settings) < 0 || fcntl(doorbell, F_SETFL, 0) < 0)
        die("set up its doorbell, /dev/ttyS1");
}

/* Daemons also write between steps, so their output is forwarded during the wait. */
static void await_message(void)
{
    struct pollfd events[] = {
        { .fd = doorbell, .events = POLLIN },
        { .fd = output_pipe[0], .events = POLLIN },
        { .fd = error_pipe[0], .events = POLLIN },
    };

    while (inl(COUNT_PORT) == 0) {
        if (poll(events, 3, -1) < 0)
            continue;
        if (events[0].revents)
            silence_doorbell();
        if (events[1].revents)
            forward_output(output_pipe[0], OUTPUT);
        if (events[2].revents)
            forward_output(error_pipe[0], ERRORS);
    }
}

int main(int count, char **arguments)
{
    read_image_arguments(count, arguments);
    if (ioperm(DATA_PORT, PORTS, 1) < 0)
        die("reach the control device (the kernel needs CONFIG_X86_IOPL_IOPERM)");
    while (inl(COUNT_PORT) == UINT32_MAX)
        pause();

    /* A buffer that went to swap would be a copy that we could not wipe. */
    if (mlockall(MCL_CURRENT) < 0)
        die("lock its memory");
    if (pipe2(output_pipe, O_CLOEXEC) < 0 || pipe2(error_pipe, O_CLOEXEC) < 0)
        die("make a pipe");
    if (!image_shell && chdir("/root") < 0)
        die("enter /root");
    umask(022);
    setenv("PATH", SEARCH_PATH, !image_shell);
    signal(SIGPIPE, SIG_IGN);
    open_doorbell();

    send_message(READY, NULL, 0);
    for (;;) {
        await_message();
        switch (receive_header()) {
        case RUN:
            run();
            break;
        case EXEC:
            exec();
            break;
        case PLACE:
            place();
            break;
        case TYPE:
            /* The program ended before this typed text arrived. */
            discard_payload();
            break;
        default:
            send_failure("read the request", EBADMSG, STATUS_FAILED);
        }
        wipe(0);
    }
}

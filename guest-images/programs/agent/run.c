/* RUN runs a shell command. */
#include "agent.h"

static char *const environment[] = {
    "PATH=" SEARCH_PATH,
    "HOME=/root",
    "USER=root",
    "LOGNAME=root",
    "SHELL=/bin/bash",
    "LANG=C.UTF-8",
    "TERM=dumb",
    NULL,
};

/*
 * Runs the command in the buffer. It uses vfork(), because fork() would give the child a copy of
 * the buffer that the agent could not wipe.
 */
static __attribute__((noinline)) pid_t spawn_shell(int input)
{
    static char *const arguments[] = { "sh", "-c", buffer, NULL };
    pid_t shell = vfork();

    if (shell != 0)
        return shell;
    leave_the_agent(input, output_pipe[1], output_pipe[1]);
    if (image_shell)
        execve(image_shell, arguments, environ);
    else
        execve("/bin/sh", arguments, environment);
    die("run /bin/sh");
}

/* Feeds the shell and forwards its output until it ends. Closes `input`. */
static int32_t attend(pid_t shell, int input)
{
    enum { SHELL_END, SHELL_OUTPUT, SHELL_INPUT, EVENTS };
    struct pollfd events[EVENTS] = {
        [SHELL_END] = { .fd = watch_for_end(shell), .events = POLLIN },
        [SHELL_OUTPUT] = { .fd = output_pipe[0], .events = POLLIN },
        [SHELL_INPUT] = { .fd = input, .events = POLLOUT },
    };
    bool is_read = true;

    while (!events[SHELL_END].revents) {
        if (events[SHELL_INPUT].fd >= 0 && (unread == 0 || !is_read)) {
            close(input);
            events[SHELL_INPUT].fd = -1;
        }
        if (poll(events, EVENTS, -1) < 0)
            continue;
        if (events[SHELL_OUTPUT].revents)
            forward_output(output_pipe[0], OUTPUT);
        if (events[SHELL_INPUT].revents)
            is_read = forward_input(input);
    }
    if (events[SHELL_INPUT].fd >= 0)
        close(input);
    close(events[SHELL_END].fd);
    return reap(shell);
}

void run(void)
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

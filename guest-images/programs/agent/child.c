/* Code that RUN and EXEC share, for the process that they start. */
#include "agent.h"

int output_pipe[2], error_pipe[2];

/*
 * Forwards only the output that is already waiting, so that a daemon that never stops writing
 * cannot hold up a step.
 */
void forward_output(int from, enum kind kind)
{
    int waiting;

    if (ioctl(from, FIONREAD, &waiting) < 0)
        die("measure its commands' output");
    while (waiting > 0) {
        ssize_t length = read(from, buffer, smaller(waiting, OUTPUT_BYTES));

        if (length <= 0)
            die("read its commands' output");
        send_message(kind, buffer, length);
        wipe(length);
        waiting -= length;
    }
}

/*
 * Forwards at most PIPE_BUF bytes, which a pipe that polls as writable accepts without blocking.
 * Returns false if nobody reads the pipe.
 */
bool forward_input(int input)
{
    size_t length = smaller(unread, PIPE_BUF);

    receive_payload(buffer, length);
    bool is_read = write(input, buffer, length) >= 0;
    wipe(length);
    return is_read;
}

/* Runs in the child: drops the agent's session and port access, and sets the standard streams. */
void leave_the_agent(int input, int output, int errors)
{
    setsid();
    signal(SIGPIPE, SIG_DFL);
    ioperm(DATA_PORT, PORTS, 0);
    dup2(input, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
    /* Commands share these flags, and an earlier one may have left O_NONBLOCK. */
    fcntl(output, F_SETFL, 0);
    fcntl(errors, F_SETFL, 0);
}

/* Returns a descriptor that polls as readable once the child has ended. */
int watch_for_end(pid_t child)
{
    int descriptor = syscall(SYS_pidfd_open, child, 0);

    if (descriptor < 0)
        die("watch a command");
    return descriptor;
}

int32_t reap(pid_t child)
{
    int status;

    if (waitpid(child, &status, 0) < 0)
        die("wait for a command");
    forward_output(output_pipe[0], OUTPUT);
    forward_output(error_pipe[0], ERRORS);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

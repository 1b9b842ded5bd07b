/*
 * The guest agent: runs the player's commands. See docs/agent-protocol.md.
 *
 * Secrets pass through here, and a snapshot must find none of them. So their bytes move only by
 * string port I/O and system calls, between the device and one buffer, which is wiped before the
 * agent next sleeps. Standard input stays in the device until the command can take it.
 */
#ifndef AGENT_H
#define AGENT_H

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

#define SEARCH_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

enum { DATA_PORT = 0x0f00, COUNT_PORT = 0x0f04, PORTS = 8 };
enum kind { READY = 1, RUN, OUTPUT, EXIT, PLACE, EXTENTS, EXEC, ERRORS, TYPE };
enum { STATUS_FAILED = 1, STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127 };
enum {
    OUTPUT_BYTES = 64 * 1024,
    /* Linux's limit on one argument, with its terminator. */
    COMMAND_BYTES = 128 * 1024,
    /* How much stack is wiped. The functions that main() calls use far less. */
    STACK_BYTES = 8 * 1024,
};

struct header {
    uint32_t kind;
    uint32_t length;
};

/* The buffer that commands, input and output pass through. It is all zeros between uses. */
extern char buffer[COMMAND_BYTES];
/* How many bytes of the current message are still in the device. */
extern uint32_t unread;
extern int doorbell;
/* These pipes are never closed, so a daemon that inherits them can keep writing. */
extern int output_pipe[2], error_pipe[2];

static inline size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

void complain(const char *what);
_Noreturn void die(const char *what);
void wipe(size_t used);

void silence_doorbell(void);
enum kind receive_header(void);
void receive_payload(void *destination, size_t length);
void discard_payload(void);
void transmit(const void *source, size_t length);
void send_message(enum kind kind, const void *payload, uint32_t length);
void send_exit(int32_t status);
void send_failure(const char *what, int error, int32_t status);

void forward_output(int from, enum kind kind);
bool forward_input(int input);
void leave_the_agent(int input, int output, int errors);
int watch_for_end(pid_t child);
int32_t reap(pid_t child);

/* This is NULL unless the guest is a container image. */
extern const char *image_shell;
void read_image_arguments(int count, char **arguments);
void add_image_home(char **variables);
void become_image_user(void);

void run(void);
void exec(void);
void place(void);

#endif

/* Workers that send data from one process to another, through buffers that the kernel wipes. */
#include "stress.h"

#include <arpa/inet.h>
#include <linux/userfaultfd.h>
#include <pty.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#define BLOCK (4 * PAGE)
#define BLOCKS 4

typedef void sender(int to, uint64_t seed);

static void send_plainly(int to, uint64_t seed)
{
    uint64_t block[BLOCK / 8];

    fill(block, BLOCK, seed);
    assert(write(to, block, BLOCK) == BLOCK);
}

/* Reads in pieces that never line up with the buffers between. Then it closes both ends. */
static void stream(int to, int from, sender *send_block)
{
    uint64_t block[BLOCK / 8], seed = any_number();
    pid_t child = fork();
    int status;

    if (child == 0) {
        for (int number = 0; number < BLOCKS; number++) {
            send_block(to, seed + number);
            nap();
        }
        /* Closing a terminal would throw away what has not been read. */
        pause();
    }
    assert(close(to) == 0);
    for (int number = 0; number < BLOCKS; number++) {
        for (size_t done = 0; done < BLOCK;) {
            size_t piece = 1 + any_number() % 3000;
            ssize_t count = read(from, (char *)block + done, piece < BLOCK - done ? piece : BLOCK - done);

            assert(count > 0);
            done += count;
            if (piece % 16 == 0)
                nap();
        }
        verify(block, BLOCK, seed + number);
    }
    assert(kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) == child && status == SIGKILL);
    assert(close(from) == 0);
}

void pipes(void)
{
    int ends[2];

    assert(pipe(ends) == 0);
    stream(ends[1], ends[0], send_plainly);
}

void unix_sockets(void)
{
    int ends[2];

    assert(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    stream(ends[1], ends[0], send_plainly);
}

void ptys(void)
{
    int ends[2], way = any_number() % 2;
    struct termios raw = { 0 };

    cfmakeraw(&raw);
    assert(openpty(&ends[0], &ends[1], NULL, &raw, NULL) == 0);
    stream(ends[way], ends[!way], send_plainly);
}

struct late_half {
    int faults;
    struct uffdio_copy copy;
};

static void *supply_late(void *argument)
{
    struct late_half *half = argument;
    struct uffd_msg message;

    assert(read(half->faults, &message, sizeof(message)) == sizeof(message));
    nap();
    assert(ioctl(half->faults, UFFDIO_COPY, &half->copy) == 0);
    return NULL;
}

/* The send sleeps on userfaultfd halfway through its copy. */
static void send_with_fault(int to, uint64_t seed)
{
    char *whole = map_pages(BLOCK, MAP_PRIVATE), *sent = map_pages(BLOCK, MAP_PRIVATE);
    struct late_half half = {
        syscall(SYS_userfaultfd, 0),
        { (uintptr_t)sent + BLOCK / 2, (uintptr_t)whole + BLOCK / 2, BLOCK / 2 },
    };
    struct uffdio_register range = { { half.copy.dst, BLOCK / 2 }, UFFDIO_REGISTER_MODE_MISSING };
    pthread_t supplier;

    fill(whole, BLOCK, seed);
    memcpy(sent, whole, BLOCK / 2);
    assert(ioctl(half.faults, UFFDIO_API, &(struct uffdio_api){ UFFD_API }) == 0);
    assert(ioctl(half.faults, UFFDIO_REGISTER, &range) == 0);
    supplier = start_thread(supply_late, &half);
    assert(write(to, sent, BLOCK) == BLOCK);
    assert(pthread_join(supplier, NULL) == 0 && close(half.faults) == 0);
}

void tcp(void)
{
    struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);

    assert(bind(listener, (void *)&address, sizeof(address)) == 0 && listen(listener, 1) == 0);
    assert(getsockname(listener, (void *)&address, &(socklen_t){ sizeof(address) }) == 0);
    assert(connect(client, (void *)&address, sizeof(address)) == 0);
    stream(client, accept(listener, NULL, NULL), any_number() % 3 ? send_with_fault : send_plainly);
    assert(close(listener) == 0);
}

/*
 * Each program reads a secret of 16 bytes from standard input, moves it in one awkward way, checks
 * the values and writes them out. tests/system/programs.rs says which tags they must have.
 */
#define _GNU_SOURCE
#include <assert.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE 4096
#define SECRET_BYTES 16

static inline void read_secret(void *to)
{
    assert(read(STDIN_FILENO, to, SECRET_BYTES) == SECRET_BYTES);
}

static inline void emit(const void *bytes, size_t size)
{
    assert(write(STDOUT_FILENO, bytes, size) == (ssize_t)size);
}

/* The border between two pages of zeros, touched last to first so that their frames are not in a row. */
static inline uint8_t *page_border(void)
{
    uint8_t *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    assert(pages != MAP_FAILED);
    ((volatile uint8_t *)pages)[PAGE] = 0;
    ((volatile uint8_t *)pages)[0] = 0;
    return pages + PAGE;
}

static inline void handle(int signal, void (*handler)(int, siginfo_t *, void *))
{
    struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO };

    assert(sigaction(signal, &action, NULL) == 0);
}

static inline void wait_for_success(pid_t child)
{
    int status;

    assert(waitpid(child, &status, 0) == child && status == 0);
}

/*
 * A program for `linger exec`. It takes a secret as its first argument says, and wipes it unless
 * there is an argument "keep".
 */
#include "guest.h"

#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

static volatile char held[1 << 20], hashed[32];
static size_t size;

static void copy_and_wipe(volatile char *text)
{
    for (; text[size]; size++)
        held[size] = text[size], text[size] = 0;
}

static void read_all(int from)
{
    for (ssize_t more; (more = read(from, (char *)held + size, sizeof held - size)) > 0;)
        size += more;
}

/* The disk itself fills the page, which is given back as it is. */
static void read_directly(const char *path)
{
    char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    held[0] = 0;
    assert(read(open(path, O_RDONLY | O_DIRECT), page, PAGE) > 0);
    held[0] = page[0];
    held[0] = 0;
    munmap(page, PAGE);
}

static __attribute__((always_inline)) inline void derive(void)
{
    for (size_t i = 0; i < sizeof hashed; i++)
        hashed[i] = held[i % size] + held[(i + 1) % size];
}

__attribute__((noinline, zero_call_used_regs("all"))) void take(const char *how, char *argument)
{
    size = 0;
    if (!strcmp(how, "argument"))
        copy_and_wipe(argument);
    else if (!strcmp(how, "variable"))
        copy_and_wipe(getenv("PASSWORD"));
    else if (!strcmp(how, "file"))
        read_all(open(argument, O_RDONLY));
    else if (!strcmp(how, "direct"))
        read_directly(argument);
    else if (!strcmp(how, "terminal"))
        for (int i = 0; i < 2; i++) {
            int terminal = open("/dev/tty", O_RDWR);

            assert(write(terminal, i ? "Again: " : "First: ", 7) == 7);
            size += read(terminal, (char *)held + size, 64);
        }
    else if (!strcmp(how, "input"))
        read_all(STDIN_FILENO);
    if (size > 0)
        derive();
}

__attribute__((noinline)) void wipe(void)
{
    explicit_bzero((char *)held, size);
}

static jmp_buf on_error;

__attribute__((noinline)) void attempt(int fails)
{
    if (fails)
        longjmp(on_error, 1);
    __asm__ volatile("");
}

__attribute__((noinline)) void never_called(void)
{
    abort();
}

static void *end_process(void *unused)
{
    exit(unused != NULL);
}

int main(int count, char **arguments)
{
    const char *then = arguments[count - 1];
    pthread_t thread;

    take(arguments[1], arguments[2]);
    printf("took %zu bytes\n", size);
    fputs("\033[2Jon standard error\n", stderr);
    fflush(stdout);
    if (strcmp(then, "keep") != 0)
        for (int round = 0; round < 2; round++)
            wipe();
    attempt(0);
    if (!setjmp(on_error))
        attempt(!strcmp(then, "jump"));
    if (!strcmp(then, "crash"))
        abort();
    if (!strcmp(then, "thread") && pthread_create(&thread, NULL, end_process, NULL) == 0)
        pause();
    while (!strcmp(then, "hang"))
        pause();
    return !strcmp(then, "fail") ? 7 : 0;
}

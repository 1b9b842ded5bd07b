/*
 * Leaves copies of the secret through one helper, in the ways that its arguments name. With -DMOVED
 * it has the same leaks, but its code, data and lines are elsewhere.
 */
#include "twins.h"

#include <string.h>
#include <sys/syscall.h>

static void *volatile kept;

#ifdef MOVED
#line 500
static volatile long counters[999];

static SEPARATE void unrelated(int count)
{
    for (int i = 0; i < count; i++)
        counters[i] += getppid();
    kept = malloc(200);
}
#endif

static SEPARATE void duplicate(void)
{
    volatile uint8_t *copy = kept = malloc(64);

    for (int i = 0; i < SECRET_BYTES; i++)
        copy[32 + i] = secret[i];
}

/* These two have the same instructions. The store after the call prevents a tail call. */
static SEPARATE void open_session(void)
{
    duplicate();
    kept = NULL;
}

static SEPARATE void audit(void)
{
    duplicate();
    kept = NULL;
}

/* Frees a copy, and wipes it afterwards, so that only a release shows it. */
static SEPARATE void borrow(void)
{
    duplicate();
    free(kept);
    wipe(malloc(64), 64);
}

/* Leaves a byte that taint cannot see. */
static SEPARATE void hide(int number)
{
    *page(number) = through_branches(secret[number]);
}

static SEPARATE uint64_t session_word(void)
{
    return *(volatile uint64_t *)secret;
}

static SEPARATE uint64_t audit_word(void)
{
    return *(volatile uint64_t *)secret;
}

/* Exits with the word in a register, which the kernel may first save and restore. */
static SEPARATE void hold(uint64_t (*load)(void), int enters_kernel)
{
    uint64_t word = load(), call = SYS_getpid;

    if (enters_kernel)
        __asm__ volatile("syscall" : "+b"(word), "+a"(call) : : "rcx", "r11", "memory");
    end(word);
}

int main(int count, char **arguments)
{
    begin();
#ifdef MOVED
    unrelated(count);
#endif
    for (int i = 1; i < count; i++) {
        if (!strcmp(arguments[i], "session"))
            open_session();
        else if (!strcmp(arguments[i], "audit"))
            audit();
        else if (!strcmp(arguments[i], "borrow"))
            borrow();
        else if (!strcmp(arguments[i], "hide"))
            hide(i);
        else if (!strcmp(arguments[i], "hold-session"))
            hold(session_word, i + 1 < count);
        else if (!strcmp(arguments[i], "hold-audit"))
            hold(audit_word, i + 1 < count);
        else
            _exit(7);
    }
    end(0);
}

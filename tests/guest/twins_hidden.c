/* Leaves a piece of the secret through each flow that taint cannot see, and wipes all else. */
#include "twins.h"

#include <asm/prctl.h>
#include <sys/syscall.h>

static const char *volatile names[256];

static SEPARATE uint8_t through_segment_base(uint64_t value)
{
    __asm__ volatile("wrgsbase %0; rdgsbase %0; wrgsbase %1" : "+r"(value) : "r"(0UL));
    return value;
}

static SEPARATE void leave_in_pages(void)
{
    static const char letters[256];

    *page(0) = through_branches(secret[0]);
    for (int i = 0; i < 256; i++)
        names[i] = letters + i;
    *(const char *volatile *)page(1) = names[secret[1]];
    page(2)[secret[2]] = 1;
    *page(3) = through_segment_base(secret[3]);
    /* Taint does see this one, but it is not readable. */
    *page(4) = secret[4] ^ 0xa5;
}

static SEPARATE void give_back(void)
{
    volatile uint8_t *block = malloc(64);

    block[32] = through_branches(secret[5]);
    free((void *)block);
    wipe((volatile uint8_t *)malloc(64), 64);
    *page(5) = through_branches(secret[6]);
    assert(munmap((void *)page(5), PAGE) == 0);
}

static SEPARATE void leave_in_child(void)
{
    pid_t child = fork();

    if (child == 0) {
        *page(6) = through_branches(secret[7]);
        end(0);
    }
    wait_for_success(child);
}

/* Printing the secret does not make a copy of a part of it public. */
static SEPARATE void print_and_leave_part(void)
{
    assert(write(STDOUT_FILENO, (void *)secret, SECRET_BYTES) == SECRET_BYTES);
    for (int i = 0; i < 5; i++)
        page(7)[i] = through_branches(secret[10 + i]);
}

int main(void)
{
    begin();
    leave_in_child();
    leave_in_pages();
    give_back();
    print_and_leave_part();
    assert(syscall(SYS_arch_prctl, ARCH_SET_GS, (long)through_branches(secret[9])) == 0);
    end(through_branches(secret[8]));
}

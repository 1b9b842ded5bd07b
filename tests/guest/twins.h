/*
 * Shared by the programs that tests/system/twins.rs runs. Each leaves its cases in numbered pages,
 * so that one play can show several of them.
 */
#include "guest.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define FIRST_PAGE 0x10000000
#define CASE_PAGES 10
#define SEPARATE __attribute__((noipa))

static volatile uint8_t secret[32];

static inline volatile uint8_t *page(int number)
{
    return (volatile uint8_t *)FIRST_PAGE + number * PAGE;
}

static inline void wipe(volatile uint8_t *bytes, size_t size)
{
    while (size--)
        *bytes++ = 0;
}

static inline void begin(void)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE;

    assert(mmap((void *)page(0), CASE_PAGES * PAGE, PROT_READ | PROT_WRITE, flags, -1, 0) != MAP_FAILED);
    assert(read(STDIN_FILENO, (void *)secret, sizeof secret) >= 0);
}

/* Gives the same value with no taint. The time that this takes depends on the value. */
static SEPARATE __attribute__((unused)) uint8_t through_branches(uint8_t value)
{
    volatile uint8_t count = 0;

    while (count != value)
        count++;
    return count;
}

/* Exits with a wiped secret and dead stack. The only value left in a register is `kept`, in xmm5. */
static SEPARATE __attribute__((noreturn)) void end(uint64_t kept)
{
    wipe(secret, sizeof secret);
    __asm__ volatile("vzeroall; vmovq %0, %%xmm5\n"
                     "xor %%eax, %%eax; mov $32768, %%ecx; mov %%rsp, %%rdi; sub %%rcx, %%rdi; rep stosb\n"
                     ".irp name, rbx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15\n"
                     "mov %%rax, %%\\name\n"
                     ".endr\n"
                     "mov $231, %%al; syscall"
                     :
                     : "r"(kept)
                     : "memory");
    __builtin_unreachable();
}

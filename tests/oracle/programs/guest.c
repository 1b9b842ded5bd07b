/*
 * Runs in linger's guest: `guest PLAN DISK`, with the secret on standard input.
 *
 * For each trial of each case it taints some input bytes, runs the case, and copies the tags of some
 * output bytes to a report, which it writes to the disk. The report's values are all zero; guest.rs
 * reads its taint from the store. A trial is 16-bit words:
 *
 *     is_exact count { start length } count { start length }
 *
 * The report has two parts, one that should be all tainted and one that should be all clean, so that
 * it makes few rows.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "machine.h"

/* From the disk's start: each trial's outputs. */
#define FLOWS_SIZE (96 << 20)
/* After those, for each case: `enum alarm`, then a byte for the other outputs of each exact trial. */
#define ALARMS_SIZE (16 << 20)
#define BLOCK 4096

enum alarm { TAINT_FROM_NOWHERE, UNDEFINED, FORBIDDEN, OTHER_TRAP, ALARM_COUNT };
enum { UNDEFINED_VECTOR = 6, PROTECTION_VECTOR = 13 };

typedef uint64_t loose_word __attribute__((aligned(1), may_alias));

static _Alignas(BLOCK) uint8_t flows[FLOWS_SIZE], alarms[ALARMS_SIZE];
static uint8_t *next_flow = flows, *next_alarm = alarms;
/* The engine cannot know that this is zero, so AND with it keeps the tags. */
static volatile uint64_t zero;
/* Zero, with the tag of the secret's first byte in each byte. */
static volatile uint64_t taint;

static void on_trap(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    trap = registers[REG_TRAPNO] + 1;
    registers[REG_RIP] = (greg_t)finish;
    registers[REG_CSGSFS] = (registers[REG_CSGSFS] & ~0xffffLL) | USER_CODE;
}

static void catch_traps(void)
{
    static uint8_t stack[65536];
    static const int SIGNALS[] = {SIGILL, SIGSEGV, SIGBUS, SIGFPE, SIGTRAP};
    if (sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL))
        err(1, "sigaltstack");
    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (unsigned index = 0; index < sizeof SIGNALS / sizeof *SIGNALS; index++)
        if (sigaction(SIGNALS[index], &action, NULL))
            err(1, "sigaction");
}

static void map(uintptr_t address, size_t size, int file)
{
    int flags = MAP_PRIVATE | MAP_FIXED | MAP_POPULATE | (file < 0 ? MAP_ANONYMOUS : 0);
    int access = PROT_READ | (file < 0 ? PROT_WRITE : PROT_EXEC);
    if (mmap((void *)address, size, access, flags, file, 0) == MAP_FAILED)
        err(1, "mmap");
}

static void add_taint(uint8_t *bytes, unsigned length)
{
    for (; length >= 8; bytes += 8, length -= 8)
        *(loose_word *)bytes ^= taint;
    for (; length; bytes++, length--)
        *bytes ^= taint;
}

/* Leaves the bytes clean. */
static void report_flows(uint8_t *bytes, unsigned length)
{
    for (; length >= 8; bytes += 8, next_flow += 8, length -= 8) {
        *(loose_word *)next_flow = *(loose_word *)bytes & zero;
        *(loose_word *)bytes = 0;
    }
    for (; length; bytes++, length--) {
        *next_flow++ = *bytes & zero;
        *bytes = 0;
    }
}

static uint8_t union_of_outputs(const struct test_case *test)
{
    chunk all = {0};
    for (unsigned index = 0; index < test->state_size / 32; index++)
        all |= after.chunks[index];
    uint64_t word = all[0] | all[1] | all[2] | all[3];
    word |= word >> 32;
    word |= word >> 16;
    return (word | word >> 8) & zero;
}

static const uint16_t *each_range(const uint16_t *words, state *of, void visit(uint8_t *, unsigned))
{
    for (unsigned count = *words++; count; count--, words += 2)
        visit(of->bytes + words[0], words[1]);
    return words;
}

static void run_trials(const struct test_case *test)
{
    copy_chunks(before.chunks, test->data, test->state_size);
    run(test);
    next_alarm[TAINT_FROM_NOWHERE] = union_of_outputs(test);
    if (trap == UNDEFINED_VECTOR + 1)
        next_alarm[UNDEFINED] = taint;
    else if (trap == PROTECTION_VECTOR + 1)
        next_alarm[FORBIDDEN] = taint;
    else if (trap)
        next_alarm[OTHER_TRAP] = taint;
    next_alarm += ALARM_COUNT;

    const uint16_t *words = (const void *)&test->data[test->state_size / 32];
    for (unsigned trial = 0; trial < test->trial_count; trial++) {
        int is_exact = *words++;
        copy_chunks(before.chunks, test->data, test->state_size);
        words = each_range(words, &before, add_taint);
        run(test);
        words = each_range(words, &after, report_flows);
        if (is_exact)
            *next_alarm++ = union_of_outputs(test);
    }
}

/* Wipes the report from RAM, where it would only make more rows. */
static void save(int disk, uint8_t *start, uint8_t *end, off_t offset)
{
    ssize_t size = (end - start + BLOCK - 1) / BLOCK * BLOCK;
    if (pwrite(disk, start, size, offset) != size)
        err(1, "writing the report");
    explicit_bzero(start, size);
}

int main(int count, char **arguments)
{
    struct stat status;
    uint8_t first;
    if (count != 3)
        errx(2, "usage: guest PLAN DISK");
    int plan = open(arguments[1], O_RDONLY), disk = open(arguments[2], O_WRONLY | O_DIRECT);
    if (plan < 0 || disk < 0 || fstat(plan, &status) || read(STDIN_FILENO, &first, 1) != 1)
        err(1, "opening the plan, the disk and the secret");
    for (unsigned byte = 0; byte < sizeof taint; byte++)
        ((volatile uint8_t *)&taint)[byte] = first & zero;

    map(PLAN, status.st_size, plan);
    map(WINDOW_PAGE, BLOCK, -1);
    map(FINISH_POINTER, BLOCK, -1);
    *(void (*volatile *)(void))FINISH_POINTER = finish;
    /* For 32-bit code. */
    __asm__ volatile("mov %0, %%ds; mov %0, %%es" : : "r"(USER_DATA));
    catch_traps();

    for (const struct test_case *test = (const void *)PLAN; test->size; test = next_case(test))
        run_trials(test);
    save(disk, flows, next_flow, 0);
    save(disk, alarms, next_alarm, FLOWS_SIZE);
    return 0;
}

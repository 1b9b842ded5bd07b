/* Shared by the programs that tests/system/keys.rs runs. With the argument `wipe`, they leave nothing. */
#include "guest.h"

#include <stdlib.h>

#define SEPARATE __attribute__((noipa))

static volatile uint8_t input[256];
static size_t input_size;
static int wipes;

static SEPARATE void wipe(volatile void *start, size_t size)
{
    for (volatile uint8_t *byte = start; size--;)
        *byte++ = 0;
}

static void leave(volatile void *start, size_t size)
{
    if (wipes)
        wipe(start, size);
}

static void begin(int argc, char **argv)
{
    wipes = argc > 1 && strcmp(argv[1], "wipe") == 0;
    input_size = read(STDIN_FILENO, (void *)input, sizeof input);
}

/* Frees a block, and lets its next user overwrite it, so that only a release shows what it held. */
static SEPARATE __attribute__((unused)) void free_and_reuse(volatile void *block, size_t size)
{
    leave(block, size);
    free((void *)block);
    wipe(malloc(size), size);
}

/* Leaves nothing in the input, the dead stack or the registers. */
static __attribute__((noreturn)) void end(void)
{
    wipe(input, sizeof input);
    __asm__ volatile("mov $2048, %ecx\n"
                     "1: push $0; loop 1b\n"
                     "vzeroall\n"
                     ".irp name, ebx, edx, esi, edi, ebp, r8d, r9d, r10d, r11d, r12d, r13d, r14d, r15d\n"
                     "xor %\\name, %\\name\n"
                     ".endr\n"
                     "mov $60, %eax; syscall");
    __builtin_unreachable();
}

/* What Bochs's program and the guest's share. state.rs and plan.rs mirror the numbers. */

/* Offsets in a state. */
#define GENERAL 0
#define STACK_POINTER 32
#define VECTORS 128
#define FLAGS 640
#define MXCSR 648
#define X87_ENVIRONMENT 660
#define X87_STACK 688
#define MEMORY 768
#define LARGEST_STATE 1792

/* Addresses. The window is a state's memory. No change to one byte of its address hits the rest. */
#define PLAN 0x01000000
#define ANSWERS 0x08000000
#define WINDOW 0x60600400
#define WINDOW_PAGE 0x60600000
/* A case's code ends with a jump through this pointer. */
#define FINISH_POINTER 0x00f00000

/* Linux's selectors. */
#define KERNEL_CODE 0x10
#define USER_DATA 0x2b
#define USER_CODE 0x33
#define QUIET_FLAGS 0x202

#ifndef __ASSEMBLER__
#include <stdint.h>

typedef uint64_t chunk __attribute__((vector_size(32), may_alias));

typedef union {
    uint8_t bytes[LARGEST_STATE];
    uint64_t words[LARGEST_STATE / 8];
    chunk chunks[LARGEST_STATE / 32];
} state;

/* A plan is these back to back, then one whose size is zero. */
struct test_case {
    uint32_t size;
    uint32_t state_size;
    uint32_t trial_count;
    _Alignas(32) uint8_t code[96];
    /* The state, then the guest's trials. */
    chunk data[];
};

extern state before, after;
/* One more than the vector of the exception that ended the code, or zero. */
extern volatile uint16_t trap;

/* Loads the registers from `before`, runs `code`, and saves them in `after`. */
void step(const void *code);
void finish(void);

static inline void copy_chunks(chunk *to, const chunk *from, unsigned size)
{
    for (unsigned index = 0; index < size / sizeof(chunk); index++)
        to[index] = from[index];
}

static inline void run(const struct test_case *test)
{
    unsigned window_size = test->state_size - MEMORY;
    trap = 0;
    copy_chunks((chunk *)WINDOW, &before.chunks[MEMORY / 32], window_size);
    step(test->code);
    copy_chunks(&after.chunks[MEMORY / 32], (chunk *)WINDOW, window_size);
}

static inline const struct test_case *next_case(const struct test_case *test)
{
    return (const void *)((const uint8_t *)test + test->size);
}
#endif

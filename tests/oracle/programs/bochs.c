/*
 * Runs in Bochs. For each case of the plan it changes each input byte in turn, and lists the output
 * bytes that differ. bochs.rs reads the answers, which are 16-bit words:
 *
 *     trap { input { output } END } END
 *
 * An input that is left out has come through unchanged, and changed nothing else. One whose every
 * change faults, like the top byte of a pointer, has the one output UNKNOWN.
 */
#include <stdbool.h>

#include "machine.h"

#define END 0xffff
#define UNKNOWN 0xfffe
/* Marks an output that was equal to the input in every run. */
#define COPY 0x8000

/* All bits, for moves; the lowest, for carries; a whole byte of shift; and the sign. */
static const uint8_t CHANGES[] = {0xff, 0x01, 0x08, 0x80};

/* Most of these are bystanders to any one instruction, and two runs show it. */
static const struct {
    unsigned start, end;
} REGIONS[] = {
    {GENERAL, STACK_POINTER},       {STACK_POINTER + 8, VECTORS},  {VECTORS, VECTORS + 32},
    {VECTORS + 32, VECTORS + 64},   {VECTORS + 64, VECTORS + 96},  {VECTORS + 96, VECTORS + 128},
    {VECTORS + 128, FLAGS},         {X87_STACK, MEMORY},
};

static const struct test_case *test;
static state usual, differences;
static uint16_t usual_trap;
static uint16_t *answer;

static void invert(state *changed, unsigned start, unsigned end, uint64_t bits)
{
    for (unsigned word = start / 8; word < end / 8; word++)
        changed->words[word] ^= bits;
}

static bool is_zero(chunk value)
{
    return (value[0] | value[1] | value[2] | value[3]) == 0;
}

static bool passes_through(unsigned start, unsigned end, uint64_t bits)
{
    invert(&before, start, end, bits);
    run(test);
    invert(&before, start, end, bits);
    invert(&after, start, end, bits);
    chunk any = {0};
    for (unsigned index = 0; index < test->state_size / 32; index++)
        any |= after.chunks[index] ^ usual.chunks[index];
    return trap == usual_trap && is_zero(any);
}

/* With one pattern alone, a result that goes from all ones to zero would look like an inverted input. */
static bool is_bystander(unsigned start, unsigned end)
{
    for (unsigned word = start / 8; word < end / 8; word++)
        if (usual.words[word] != before.words[word])
            return false;
    return passes_through(start, end, ~0ull) && passes_through(start, end, 0x6b2d1e47935ac3b1);
}

static void answer_byte(unsigned input)
{
    static state not_copies;
    const unsigned chunks = test->state_size / 32;
    const uint8_t value = before.bytes[input];
    unsigned runs = 0;
    for (unsigned index = 0; index < chunks; index++)
        differences.chunks[index] = not_copies.chunks[index] = (chunk){0};

    for (unsigned change = 0; change < sizeof CHANGES; change++) {
        before.bytes[input] = value ^ CHANGES[change];
        run(test);
        if (trap != usual_trap)
            continue;
        runs++;
        const uint64_t in_each_byte = CHANGES[change] * 0x0101010101010101;
        for (unsigned index = 0; index < chunks; index++) {
            chunk difference = after.chunks[index] ^ usual.chunks[index];
            differences.chunks[index] |= difference;
            not_copies.chunks[index] |= difference ^ in_each_byte;
        }
    }
    before.bytes[input] = value;

    *answer++ = input;
    if (runs == 0)
        *answer++ = UNKNOWN;
    for (unsigned word = 0; word < 4 * chunks; word++) {
        for (unsigned output = 8 * word; differences.words[word] && output < 8 * word + 8; output++) {
            bool is_copy = usual.bytes[output] == value && !not_copies.bytes[output];
            if (differences.bytes[output])
                *answer++ = output | (is_copy ? COPY : 0);
        }
    }
    *answer++ = END;
}

static void answer_region(unsigned start, unsigned end)
{
    if (is_bystander(start, end))
        return;
    for (unsigned word = start; word < end; word += 8)
        if (!is_bystander(word, word + 8))
            for (unsigned input = word; input < word + 8; input++)
                answer_byte(input);
}

/* Returns how many bytes of answers there are. */
uint64_t answer_all(void)
{
    *(void (*volatile *)(void))FINISH_POINTER = finish;
    answer = (uint16_t *)ANSWERS;
    for (test = (const void *)PLAN; test->size; test = next_case(test)) {
        copy_chunks(before.chunks, test->data, test->state_size);
        run(test);
        copy_chunks(usual.chunks, after.chunks, test->state_size);
        *answer++ = usual_trap = trap;
        for (unsigned region = 0; region < sizeof REGIONS / sizeof *REGIONS; region++)
            answer_region(REGIONS[region].start, REGIONS[region].end);
        answer_region(MEMORY, test->state_size);
        *answer++ = END;
    }
    return (uint64_t)answer - ANSWERS;
}

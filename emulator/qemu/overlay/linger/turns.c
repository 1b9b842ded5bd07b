/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Decides which CPU runs.
 *
 * A CPU keeps its turn until it halts, until it runs `pause` while another has work, or until
 * another has waited for a number of instructions that the seed chooses. How often QEMU leaves its
 * execution loop has no effect on that, so every play of a run has the same turns.
 */

#include "qemu/osdep.h"
#include "cpu.h"
#include "qemu/xxhash.h"
#include "tcg/helper-info.h"
#include "tcg/tcg-op.h"
#include "exec/helper-head.h.inc"
#include "linger/internal.h"

/* A turn usually ends inside a block, which QEMU must then translate again in a shorter form. */
#define SHORTEST_TURN 16384
#define TURN_SPREAD 65536
#define NEVER INT64_MAX

CPUState *linger_cpu;
uint64_t linger_seed;

/* The count of instructions at which the turn ends. That is NEVER until another CPU has work. */
static int64_t turn_end = NEVER;

static bool has_work(CPUState *cpu)
{
    return !cpu->halted || cpu_has_work(cpu);
}

static unsigned count_waiting(void)
{
    unsigned count = 0;
    CPUState *cpu;

    CPU_FOREACH(cpu) {
        count += cpu != linger_cpu && has_work(cpu);
    }
    return count;
}

static void pass_turn(unsigned place_among_waiting)
{
    CPUState *cpu;

    if (linger_has_started) {
        linger_engine->turn_ended();
    }
    CPU_FOREACH(cpu) {
        if (cpu != linger_cpu && has_work(cpu) && !place_among_waiting--) {
            linger_cpu = cpu;
            return;
        }
    }
}

CPUState *linger_choose_cpu(void)
{
    int64_t now = linger_instructions_begun();
    uint32_t dice = qemu_xxhash4(linger_seed, now);
    unsigned waiting = count_waiting();

    if (now >= turn_end || !has_work(linger_cpu)) {
        turn_end = NEVER;
        if (waiting) {
            pass_turn(dice / TURN_SPREAD % waiting);
            waiting = count_waiting();
        }
    }
    if (waiting && turn_end == NEVER) {
        turn_end = now + SHORTEST_TURN + dice % TURN_SPREAD;
    }
    return linger_cpu;
}

int64_t linger_rest_of_turn(void)
{
    return turn_end - linger_instructions_begun();
}

/* An instruction that raises an interrupt ends its block, so the wait starts exactly there. */
void linger_cpu_interrupted(CPUState *cpu)
{
    if (linger_cpu && cpu != linger_cpu && turn_end == NEVER) {
        cpu_exit(linger_cpu);
    }
}

static TCGHelperInfo pause_info = {
    .name = "linger_pause",
    .flags = TCG_CALL_NO_RWG,
    .typemask = dh_typemask(void, 0),
};

static void helper_yield(void)
{
    if (turn_end != NEVER) {
        turn_end = 0;
        cpu_exit(linger_cpu);
    }
}

bool linger_gen_pause(void)
{
    if (!CPU_NEXT(first_cpu)) {
        return false;
    }
    tcg_gen_call0(helper_yield, &pause_info, NULL);
    return true;
}

/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Chooses which kind of translated block runs. The guest cannot tell the kinds apart.
 *
 * - Plain blocks are QEMU's own. They run while no register is tainted.
 * - Guarded blocks run while some registers are. On entry they test that they use none of those.
 * - Tracking blocks carry tags. They take over when a block of the first two kinds is about to load
 *   taint, and that load is then made again. They run until no taint has been met for a number of
 *   instructions, which is called the patience.
 * - Sampling blocks are tracking blocks that move tags without the flow log. They run for as long
 *   as the engine wants them.
 *
 * Each CPU has its own kind, except that all of them sample or none does.
 */

#include "qemu/osdep.h"
#include "cpu.h"
#include "exec/exec-all.h"
#include "exec/translation-block.h"
#include "tcg/tcg-op.h"
#include "linger/internal.h"

#define EVERY_REGISTER UINT64_MAX
#define GENERAL_REGISTERS 0xffff

/* Leaving tracking and coming back costs about as much as tracking a few hundred instructions. */
#define LEAST_PATIENCE 128
#define MOST_PATIENCE (1 << 20)
/* Nearly every block uses a given general register, so leaving with one tainted seldom pays. */
#define GENERAL_PATIENCE_FACTOR 16

bool linger_is_elastic;

static int64_t patience = LEAST_PATIENCE, last_met, last_left;

static uint64_t *tainted_registers(void)
{
    return &X86_CPU(linger_cpu)->linger_tainted_registers;
}

static uint32_t kind(void)
{
    return linger_cpu->tcg_cflags & LINGER_CF_KIND;
}

static void set_kind(CPUState *cpu, uint32_t next)
{
    cpu->tcg_cflags = (cpu->tcg_cflags & ~LINGER_CF_KIND) | next;
}

static void change_kind(CPUState *cpu, uint32_t next)
{
    set_kind(cpu, next);
    /* The block under way may be chained to one of the old kind. */
    qatomic_set(&cpu->neg.icount_decr.u16.high, -1);
}

void linger_change_kind_everywhere(uint32_t next)
{
    CPUState *cpu;

    CPU_FOREACH(cpu) {
        change_kind(cpu, next);
    }
}

void linger_met_taint(void)
{
    last_met = linger_instructions_begun();
    if (kind() & LINGER_CF_TRACK) {
        return;
    }
    if (last_met - last_left < 4 * patience) {
        patience = MIN(2 * patience, MOST_PATIENCE);
    } else {
        patience = MAX(patience / 4, LEAST_PATIENCE);
    }
    change_kind(linger_cpu, LINGER_CF_TRACK);
}

bool linger_may_bypass(const void *first_page, const void *second_page)
{
    /* With clean registers and clean pages there is no tag to move, in either direction. */
    return !linger_sees_all_accesses ||
           (!kind() && !linger_pages_are_probed && linger_page_is_known_clean(first_page) &&
            (!second_page || linger_page_is_known_clean(second_page)));
}

void linger_restart_tracking(uintptr_t site)
{
    linger_met_taint();
    cpu_loop_exit_restore(linger_cpu, site);
}

static void leave_tracking_if_quiet(void)
{
    int64_t now = linger_instructions_begun();
    uint64_t tainted;

    if (now - last_met < patience) {
        return;
    }
    tainted = linger_engine->tainted_registers();
    if (tainted & GENERAL_REGISTERS && now - last_met < GENERAL_PATIENCE_FACTOR * patience) {
        return;
    }
    *tainted_registers() = tainted;
    last_left = now;
    set_kind(linger_cpu, tainted ? LINGER_CF_GUARD : 0);
}

uint32_t linger_choose_blocks(uint32_t cflags, TranslationBlock **last)
{
    if (linger_is_elastic && kind() == LINGER_CF_TRACK) {
        leave_tracking_if_quiet();
    } else if (kind() == LINGER_CF_GUARD && *tainted_registers() == EVERY_REGISTER) {
        linger_met_taint();
        qatomic_set(&linger_cpu->neg.icount_decr.u16.high, 0);
    }
    if (*last && ((*last)->cflags & LINGER_CF_KIND) != kind()) {
        *last = NULL;
    }
    return (cflags & ~LINGER_CF_KIND) | kind();
}

/* The test comes before the block counts its instructions, so it can leave as if it never ran. */
void linger_gen_guard(TCGContext *s, uint64_t registers)
{
    const intptr_t offset = LINGER_FROM_ENV(linger_tainted_registers);
    TCGLabel *refuse = gen_new_label();
    TCGv_i64 tainted = tcg_temp_new_i64();

    s->emit_before_op = QTAILQ_FIRST(&s->ops);
    tcg_gen_ld_i64(tainted, tcg_env, offset);
    tcg_gen_brcondi_i64(TCG_COND_TSTNE, tainted, registers, refuse);
    s->emit_before_op = NULL;

    gen_set_label(refuse);
    tcg_gen_st_i64(tcg_constant_i64(EVERY_REGISTER), tcg_env, offset);
    tcg_gen_exit_tb(NULL, 0);
}

static bool is_provisional(const TranslationBlock *block, uint64_t unused)
{
    return block->linger_is_provisional;
}

/* This may only be called from the player's timer, between blocks. */
void linger_start_tracking(void)
{
    linger_address_shadow();
    linger_sees_all_accesses = linger_has_started = true;
    if (linger_is_elastic) {
        linger_discard_blocks(is_provisional, 0);
    } else {
        linger_change_kind_everywhere(LINGER_CF_TRACK);
    }
}

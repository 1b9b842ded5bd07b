/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Does many rounds of a `rep movs` or `rep stos` at once, where none of them would be logged.
 * Each round is still counted as an instruction, so the guest cannot tell.
 */

#include "qemu/osdep.h"
#include "cpu.h"
#include "exec/cpu_ldst.h"
#include "qemu/cutils.h"
#include "tcg/helper-info.h"
#include "tcg/tcg-op.h"
#include "exec/helper-head.h.inc"
#include "linger/internal.h"

/* A string that has to go round by round is tried again only this often. */
#define ROUNDS_BETWEEN_TRIES 16

static TCGHelperInfo string_info = {
    .name = "linger_string",
    .typemask = dh_typemask(void, 0) | dh_typemask(i32, 1) | dh_typemask(i32, 2),
};

static uint64_t rest_of_page(uint64_t vaddr)
{
    return TARGET_PAGE_SIZE - (vaddr & ~TARGET_PAGE_MASK);
}

/* Gives the host address of ordinary RAM that can be reached without a fault, and else NULL. */
static uint8_t *reach(uint64_t vaddr, MMUAccessType type)
{
    int mmu_index = cpu_mmu_index(linger_cpu, false);
    uint8_t *host = tlb_vaddr_to_host(cpu_env(linger_cpu), vaddr, type, mmu_index);

    return host && !linger_entry_is_probed(vaddr, mmu_index) ? host : NULL;
}

static bool is_clean(const uint8_t *host, size_t size)
{
    return !linger_has_started || linger_page_is_known_clean(host) ||
           buffer_is_zero(host + LINGER_SHADOW_OFFSET, size);
}

/* `from` is NULL for clean bytes. Returns false, and does nothing, if the log has to know. */
static bool move_tags(uint8_t *to, const uint8_t *from, size_t size)
{
    uint8_t *shadow = to + LINGER_SHADOW_OFFSET;

    if (!from || is_clean(from, size)) {
        if (is_clean(to, size)) {
            return true;
        }
        if (linger_permit_of(to) == LINGER_PERMIT_NOTHING || !linger_may_go_unlogged(shadow, size)) {
            return false;
        }
        memset(shadow, 0, size);
        return true;
    }
    if (linger_permit_of(to) != LINGER_PERMIT_WRITE || !linger_may_go_unlogged(shadow, size) ||
        !linger_may_go_unlogged(from + LINGER_SHADOW_OFFSET, size)) {
        return false;
    }
    memcpy(shadow, from + LINGER_SHADOW_OFFSET, size);
    return true;
}

static void fill(uint8_t *to, uint64_t value, size_t width, size_t size)
{
    value = dup_const(ctz32(width), value);
    if (value == dup_const(MO_8, value)) {
        memset(to, (uint8_t)value, size);
        return;
    }
    for (size_t at = 0; at < size; at += width) {
        stn_le_p(to + at, width, value);
    }
}

/* The instruction itself still does the last round. */
static void helper_string(uint32_t width, uint32_t is_move)
{
    CPUX86State *env = cpu_env(linger_cpu);
    const target_ulong *tags = X86_CPU(linger_cpu)->linger_shadow.regs;
    target_ulong *regs = env->regs;
    uint64_t rounds = MIN(regs[R_ECX] - 1, linger_cpu->neg.icount_decr.u16.low), size;
    uint8_t *from = NULL, *to;

    rounds = MIN(rounds, rest_of_page(regs[R_EDI]) / width);
    if (is_move) {
        rounds = MIN(rounds, rest_of_page(regs[R_ESI]) / width);
    }
    if (!rounds || env->df != 1 || tags[R_ECX] | tags[R_EDI] | tags[is_move ? R_ESI : R_EAX] ||
        (is_move && !(from = reach(regs[R_ESI], MMU_DATA_LOAD))) ||
        !(to = reach(regs[R_EDI], MMU_DATA_STORE))) {
        return;
    }
    size = rounds * width;
    if ((from && from < to + size && to < from + size) || !move_tags(to, from, size)) {
        return;
    }

    if (from) {
        memcpy(to, from, size);
        regs[R_ESI] += size;
    } else {
        fill(to, regs[R_EAX], width, size);
    }
    regs[R_EDI] += size;
    regs[R_ECX] -= rounds;
    linger_cpu->neg.icount_decr.u16.low -= rounds;
}

void linger_gen_string(TCGv_i64 count, unsigned width, bool is_move, bool is_resumed)
{
    TCGLabel *skip = gen_new_label();

    if (is_resumed) {
        tcg_gen_brcondi_i64(TCG_COND_TSTNE, count, ROUNDS_BETWEEN_TRIES - 1, skip);
    } else {
        tcg_gen_brcondi_i64(TCG_COND_LTU, count, ROUNDS_BETWEEN_TRIES / 4, skip);
    }
    tcg_gen_call2(helper_string, &string_info, NULL, tcgv_i32_temp(tcg_constant_i32(width)),
                  tcgv_i32_temp(tcg_constant_i32(is_move)));
    gen_set_label(skip);
}

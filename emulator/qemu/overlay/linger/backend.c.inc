/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Part of TCG's x86 back end. */

#include "linger/hooks.h"

#define LINGER_OR_FROM_MEMORY (OPC_ARITH_GvEv + (ARITH_OR << 3) + P_REXW)

static const int linger_load_zero_extended[] = {
    [MO_8] = OPC_MOVZBL,
    [MO_16] = OPC_MOVZWL,
    [MO_32] = OPC_MOVL_GvEv,
    [MO_64] = OPC_MOVL_GvEv + P_REXW,
    [MO_128] = OPC_MOVL_GvEv + P_REXW,
};

#include "linger/sampling.c.inc"

/* A tracking block tests the shadow itself, so it looks past the flag of a tainted page. */
static void linger_out_tlb_compare(TCGContext *s, MemOp memop, int rexw, int comparator)
{
    bool ignores_flag = linger_is_elastic && !linger_is_plain(memop);
    int compare = OPC_ARITH_GvEv + ((ignores_flag ? ARITH_XOR : ARITH_CMP) << 3);

    tcg_out_modrm_offset(s, compare + rexw, TCG_REG_L1, TCG_REG_L0, comparator);
    if (ignores_flag) {
        tgen_arithi(s, ARITH_AND + rexw, TCG_REG_L1, ~LINGER_TLB_TAINTED, 0);
    }
}

/*
 * Leaves L1 zero if the bytes at base + index are clean. The host's %gs adds the shadow's offset,
 * which is too large for a displacement.
 */
static void linger_out_load_shadow(TCGContext *s, MemOp size, TCGReg base, TCGReg index)
{
    tcg_out_modrm_sib_offset(s, linger_load_zero_extended[size] + P_GS, TCG_REG_L1, base, index,
                             0, 0);
    if (size == MO_128) {
        tcg_out_modrm_sib_offset(s, LINGER_OR_FROM_MEMORY + P_GS, TCG_REG_L1, base, index, 0, 8);
    }
}

/*
 * After a TLB hit, takes the slow path all the same if the access meets taint: in the shadow of
 * its bytes, or in the slots, which hold the tags of a store's value or of a load's address.
 * So the fast path never writes the shadow, and the slots are already a clean load's result.
 */
static void linger_out_shadow_test(TCGContext *s, TCGLabelQemuLdst *ldst, const HostAddress *h,
                                   TCGReg low, TCGReg high)
{
    MemOp memop = get_memop(ldst->oi);
    MemOp size = memop & MO_SIZE;

    if (!(memop & LINGER_MO_TRACKED)) {
        return;
    }
    if (s->gen_tb->cflags & LINGER_CF_SAMPLE) {
        linger_out_sampled_access(s, ldst, h, low, high);
        return;
    }

    linger_out_load_shadow(s, size, h->base, h->index);
    if (size == MO_128) {
        tcg_out_modrm_offset(s, LINGER_OR_FROM_MEMORY, TCG_REG_L1, TCG_AREG0, linger_slots + 8);
    }
    tcg_out_modrm_offset(s, LINGER_OR_FROM_MEMORY, TCG_REG_L1, TCG_AREG0, linger_slots);

    tcg_out_opc(s, OPC_JCC_long + JCC_JNE, 0, 0, 0);
    ldst->label_ptr[1] = s->code_ptr;
    s->code_ptr += 4;
}

/*
 * Starts a slow path. If the TLB missed only for its taint flag, and the bytes themselves are
 * clean, goes back to the fast path. That keeps a stack with a secret on it fast, at no cost to
 * any other page.
 */
static void linger_out_second_chance(TCGContext *s, TCGLabelQemuLdst *ldst)
{
    enum { DISPLACEMENT_BYTES = 4, ADDEND_LOAD_BYTES = 4 };
    tcg_insn_unit *missed = ldst->label_ptr[0];
    int comparator = ldst->is_ld ? offsetof(CPUTLBEntry, addr_read)
                                 : offsetof(CPUTLBEntry, addr_write);

    if (!linger_is_plain(get_memop(ldst->oi))) {
        return;
    }
    tcg_patch32(missed, s->code_ptr - missed - DISPLACEMENT_BYTES);

    tcg_out_modrm_offset(s, OPC_ARITH_GvEv + (ARITH_XOR << 3) + P_REXW, TCG_REG_L1, TCG_REG_L0,
                         comparator);
    tgen_arithi(s, ARITH_CMP + P_REXW, TCG_REG_L1, LINGER_TLB_TAINTED, 0);
    tcg_out_opc(s, OPC_JCC_long + JCC_JNE, 0, 0, 0);
    ldst->label_ptr[0] = s->code_ptr;
    s->code_ptr += DISPLACEMENT_BYTES;

    tcg_out_ld(s, TCG_TYPE_PTR, TCG_REG_L0, TCG_REG_L0, offsetof(CPUTLBEntry, addend));
    linger_out_load_shadow(s, get_memop(ldst->oi) & MO_SIZE, ldst->addr_reg, TCG_REG_L0);
    tcg_out_modrm(s, OPC_TESTL + P_REXW, TCG_REG_L1, TCG_REG_L1);
    tcg_out_opc(s, OPC_JCC_long + JCC_JE, 0, 0, 0);
    tcg_out32(s, missed + ADDEND_LOAD_BYTES - s->code_ptr);
}

/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Part of TCG's x86 back end. */

#include "linger/hooks.h"

/*
 * After a TLB hit, takes the slow path all the same if the access meets taint: in the shadow of
 * its bytes, or in the slots, which hold the tags of a store's value or of a load's address.
 * So the fast path never writes the shadow, and the slots are already a clean load's result.
 * The host's %gs adds the shadow's offset, which is too large for a displacement.
 */
static void linger_out_shadow_test(TCGContext *s, TCGLabelQemuLdst *ldst, const HostAddress *h)
{
    static const int load_zero_extended[] = {
        [MO_8] = OPC_MOVZBL,
        [MO_16] = OPC_MOVZWL,
        [MO_32] = OPC_MOVL_GvEv,
        [MO_64] = OPC_MOVL_GvEv + P_REXW,
        [MO_128] = OPC_MOVL_GvEv + P_REXW,
    };
    const int or_from_memory = OPC_ARITH_GvEv + (ARITH_OR << 3) + P_REXW;
    MemOp memop = get_memop(ldst->oi);
    MemOp size = memop & MO_SIZE;

    if (!(memop & LINGER_MO_TRACKED)) {
        return;
    }

    tcg_out_modrm_sib_offset(s, load_zero_extended[size] + P_GS, TCG_REG_L1,
                             h->base, h->index, 0, 0);
    if (size == MO_128) {
        tcg_out_modrm_sib_offset(s, or_from_memory + P_GS, TCG_REG_L1, h->base, h->index, 0, 8);
        tcg_out_modrm_offset(s, or_from_memory, TCG_REG_L1, TCG_AREG0, linger_slots + 8);
    }
    tcg_out_modrm_offset(s, or_from_memory, TCG_REG_L1, TCG_AREG0, linger_slots);

    tcg_out_opc(s, OPC_JCC_long + JCC_JNE, 0, 0, 0);
    ldst->label_ptr[1] = s->code_ptr;
    s->code_ptr += 4;
}

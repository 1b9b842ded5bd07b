/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Part of TCG's x86 back end: the accesses of a sampling block, which move their own tags.
 * They do so only where Rust, on the slow path, would move the tags and log nothing.
 */

#define LINGER_EVERY_BYTE UINT64_C(0x0101010101010101)

/* An access whose TLB test has passed. */
typedef struct {
    TCGLabelQemuLdst *ldst;
    TCGReg base, index;
    /* An access of 16 bytes is done in two halves, and this is the size of one. */
    MemOp size;
    int halves;
    /* TCG treats an access as a call, so these registers hold nothing but its own operands. */
    TCGRegSet spare;
} LingerAccess;

static TCGReg linger_take_register(LingerAccess *a)
{
    TCGReg reg = ctz64(a->spare);

    tcg_regset_reset_reg(a->spare, reg);
    return reg;
}

static tcg_insn_unit *linger_out_skip_if(TCGContext *s, int condition)
{
    tcg_out8(s, OPC_JCC_short + condition);
    return s->code_ptr++;
}

static void linger_out_land(TCGContext *s, tcg_insn_unit *skip)
{
    assert(s->code_ptr - skip - 1 <= INT8_MAX);
    tcg_patch8(skip, s->code_ptr - skip - 1);
}

/* A slow path has only two ways in, so this goes through the `jne` of the TLB test. */
static void linger_out_slow_if_unequal(TCGContext *s, const LingerAccess *a)
{
    enum { LONG_OPCODE_BYTES = 2, DISPLACEMENT_BYTES = 4 };

    tcg_out_opc(s, OPC_JCC_long + JCC_JNE, 0, 0, 0);
    tcg_out32(s, a->ldst->label_ptr[0] - LONG_OPCODE_BYTES - s->code_ptr - DISPLACEMENT_BYTES);
}

static void linger_out_get_tags(TCGContext *s, const LingerAccess *a, TCGReg tags, int half)
{
    tcg_out_modrm_sib_offset(s, linger_load_zero_extended[a->size] + P_GS, tags, a->base, a->index,
                             0, 8 * half);
}

static void linger_out_put_tags(TCGContext *s, const LingerAccess *a, TCGReg tags, int half)
{
    static const int store[] = {
        [MO_8] = OPC_MOVB_EvGv + P_REXB_R,
        [MO_16] = OPC_MOVL_EvGv + P_DATA16,
        [MO_32] = OPC_MOVL_EvGv,
        [MO_64] = OPC_MOVL_EvGv + P_REXW,
    };

    tcg_out_modrm_sib_offset(s, store[a->size] + P_GS, tags, a->base, a->index, 0, 8 * half);
}

/*
 * Tests that each tag is clean or noise. The tag of noise is odd, so such a word can be rebuilt from
 * the low bit of each byte.
 */
static void linger_out_noise_test(TCGContext *s, const LingerAccess *a, TCGReg tags)
{
    int rexw = a->size == MO_64 ? P_REXW : 0;

    if (s->gen_tb->cflags & LINGER_CF_ALL) {
        return;
    }
    tcg_out_movi(s, rexw ? TCG_TYPE_I64 : TCG_TYPE_I32, TCG_REG_L1,
                 rexw ? LINGER_EVERY_BYTE : (uint32_t)LINGER_EVERY_BYTE);
    tgen_arithr(s, ARITH_AND + rexw, TCG_REG_L1, tags);
    tcg_out_modrm(s, OPC_IMUL_GvEvIz + rexw, TCG_REG_L1, TCG_REG_L1);
    tcg_out32(s, linger_noise);
    tgen_arithr(s, ARITH_CMP + rexw, TCG_REG_L1, tags);
    linger_out_slow_if_unequal(s, a);
}

/* Rule 3: the union of the address's tags goes to each byte, unless the value is 2^32 or more. */
static void linger_out_address_rule(TCGContext *s, LingerAccess *a, TCGReg tags)
{
    TCGReg address = linger_take_register(a);
    tcg_insn_unit *is_clean, *is_large = NULL;

    tcg_out_ld(s, TCG_TYPE_I64, address, TCG_AREG0, linger_slots);
    tcg_out_modrm(s, OPC_TESTL + P_REXW, address, address);
    if (a->halves > 1) {
        linger_out_slow_if_unequal(s, a);
        return;
    }
    is_clean = linger_out_skip_if(s, JCC_JE);
    if (a->size == MO_64) {
        tcg_out_modrm_sib_offset(s, OPC_ARITH_EvIb, ARITH_CMP, a->base, a->index, 0, 4);
        tcg_out8(s, 0);
        is_large = linger_out_skip_if(s, JCC_JNE);
    }
    for (int bits = 32; bits >= 8; bits /= 2) {
        tcg_out_mov(s, TCG_TYPE_I64, TCG_REG_L1, address);
        tcg_out_shifti(s, SHIFT_ROL + P_REXW, TCG_REG_L1, bits);
        tgen_arithr(s, ARITH_OR + P_REXW, address, TCG_REG_L1);
    }
    if (a->size < MO_64) {
        tcg_out_modrm(s, linger_load_zero_extended[a->size] + (a->size == MO_8 ? P_REXB_RM : 0),
                      address, address);
    }
    tgen_arithr(s, ARITH_OR + P_REXW, tags, address);
    linger_out_land(s, is_clean);
    if (is_large) {
        linger_out_land(s, is_large);
    }
}

static void linger_out_sampled_load(TCGContext *s, LingerAccess *a)
{
    TCGReg tags[2];

    for (int half = 0; half < a->halves; half++) {
        tags[half] = linger_take_register(a);
        linger_out_get_tags(s, a, tags[half], half);
    }
    if (!(get_memop(a->ldst->oi) & LINGER_MO_CLEAN)) {
        linger_out_address_rule(s, a, tags[0]);
    }
    for (int half = 0; half < a->halves; half++) {
        linger_out_noise_test(s, a, tags[half]);
    }
    for (int half = 0; half < a->halves; half++) {
        tcg_out_st(s, TCG_TYPE_I64, tags[half], TCG_AREG0, linger_slots + 8 * half);
    }
}

/* `any` is zero for a clean value, for which the lesser permit is enough. It is overwritten. */
static void linger_out_permit_test(TCGContext *s, LingerAccess *a, TCGReg any)
{
    tcg_out_modrm_sib_offset(s, OPC_LEA + P_REXW, TCG_REG_L1, a->base, a->index, 0, 0);
    tcg_out_shifti(s, SHIFT_SHR + P_REXW, TCG_REG_L1, s->page_bits);
    tgen_arithi(s, ARITH_CMP + P_REXW, any, 1, 0);
    tcg_out_movi(s, TCG_TYPE_PTR, any, linger_permits_by_host_page());
    tcg_out_modrm_sib_offset(s, OPC_MOVZBL, TCG_REG_L1, TCG_REG_L1, any, 0, 0);
    tgen_arithi(s, ARITH_ADC, TCG_REG_L1, -LINGER_PERMIT_WRITE, 1);
    tcg_out_opc(s, OPC_JCC_long + JCC_JS, 0, 0, 0);
    a->ldst->label_ptr[1] = s->code_ptr;
    s->code_ptr += 4;
}

static void linger_out_sampled_store(TCGContext *s, LingerAccess *a)
{
    TCGReg fresh[2], old = linger_take_register(a);
    tcg_insn_unit *is_clean, *is_same;

    for (int half = 0; half < a->halves; half++) {
        fresh[half] = linger_take_register(a);
        tcg_out_ld(s, TCG_TYPE_I64, fresh[half], TCG_AREG0, linger_slots + 8 * half);
    }
    tcg_out_mov(s, TCG_TYPE_I64, old, fresh[0]);
    linger_out_get_tags(s, a, TCG_REG_L1, 0);
    if (a->halves > 1) {
        tgen_arithr(s, ARITH_OR + P_REXW, old, fresh[1]);
        tcg_out_modrm_sib_offset(s, LINGER_OR_FROM_MEMORY + P_GS, TCG_REG_L1, a->base, a->index, 0, 8);
    }
    tgen_arithr(s, ARITH_OR + P_REXW, TCG_REG_L1, old);
    tcg_out_opc(s, OPC_JCC_long + JCC_JE, 0, 0, 0);
    is_clean = s->code_ptr;
    s->code_ptr += 4;

    linger_out_permit_test(s, a, old);
    for (int half = 0; half < a->halves; half++) {
        linger_out_noise_test(s, a, fresh[half]);
    }
    linger_out_get_tags(s, a, old, 0);
    tgen_arithr(s, ARITH_XOR + P_REXW, old, fresh[0]);
    if (a->halves > 1) {
        linger_out_get_tags(s, a, TCG_REG_L1, 1);
        tgen_arithr(s, ARITH_XOR + P_REXW, TCG_REG_L1, fresh[1]);
        tgen_arithr(s, ARITH_OR + P_REXW, old, TCG_REG_L1);
    }
    is_same = linger_out_skip_if(s, JCC_JE);

    /* The slow path does the whole access again, so nothing is written until all has passed. */
    for (int half = 0; half < a->halves; half++) {
        linger_out_get_tags(s, a, old, half);
        linger_out_noise_test(s, a, old);
    }
    for (int half = 0; half < a->halves; half++) {
        linger_out_put_tags(s, a, fresh[half], half);
    }
    linger_out_land(s, is_same);
    tcg_patch32(is_clean, s->code_ptr - is_clean - 4);
}

static void linger_out_sampled_access(TCGContext *s, TCGLabelQemuLdst *ldst, const HostAddress *h,
                                      TCGReg low, TCGReg high)
{
    MemOp size = get_memop(ldst->oi) & MO_SIZE;
    LingerAccess a = {
        .ldst = ldst,
        .base = h->base,
        .index = h->index,
        .size = MIN(size, MO_64),
        .halves = size == MO_128 ? 2 : 1,
        .spare = 1 << TCG_REG_RAX | 1 << TCG_REG_RCX | 1 << TCG_REG_RDX | 1 << TCG_REG_R8 |
                 1 << TCG_REG_R9 | 1 << TCG_REG_R10,
    };

    tcg_regset_reset_reg(a.spare, a.base);
    if (ldst->is_ld) {
        linger_out_sampled_load(s, &a);
        return;
    }
    tcg_regset_reset_reg(a.spare, low);
    if (size == MO_128) {
        tcg_regset_reset_reg(a.spare, high);
    }
    linger_out_sampled_store(s, &a);
}

/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Copies a block's ops out to the engine, and its shadow ops back in. No rule lives here. */

#include "qemu/osdep.h"
#include "cpu.h"
#include "exec/exec-all.h"
#include "exec/translation-block.h"
#include "tcg/helper-info.h"
#include "tcg/tcg-op.h"
#include "tcg/tcg-internal.h"
#include "exec/helper-head.h.inc"
#include "linger/internal.h"

const intptr_t linger_slots = LINGER_FROM_ENV(linger_slots);
const intptr_t linger_slots_end =
    LINGER_FROM_ENV(linger_slots) + sizeof_field(ArchCPU, linger_slots);

static TCGHelperInfo model_info = {
    .name = "linger_model",
    .flags = TCG_CALL_NO_RWG,
    .typemask = dh_typemask(void, 0) | dh_typemask(i32, 1),
};

const char *linger_opcode_name(uint32_t opcode)
{
    return opcode < NB_OPS ? tcg_op_defs[opcode].name : NULL;
}

const char *linger_helper_name(uint32_t index)
{
    static const char *const names[] = {
#define DEF_HELPER_FLAGS_0(NAME, ...) stringify(NAME),
#define DEF_HELPER_FLAGS_1 DEF_HELPER_FLAGS_0
#define DEF_HELPER_FLAGS_2 DEF_HELPER_FLAGS_0
#define DEF_HELPER_FLAGS_3 DEF_HELPER_FLAGS_0
#define DEF_HELPER_FLAGS_4 DEF_HELPER_FLAGS_0
#define DEF_HELPER_FLAGS_5 DEF_HELPER_FLAGS_0
#define DEF_HELPER_FLAGS_6 DEF_HELPER_FLAGS_0
#define DEF_HELPER_FLAGS_7 DEF_HELPER_FLAGS_0
#include "accel/tcg/tcg-runtime.h"
#include "target/i386/helper.h"
    };

    return index < ARRAY_SIZE(names) ? names[index] : NULL;
}

/* Gives each general register a global at its place in the shadow of env. */
void linger_shadow_globals(void)
{
    for (int i = 0; i < CPU_NB_REGS; i++) {
        tcg_global_mem_new_i64(tcg_env, LINGER_FROM_ENV(linger_shadow.regs[i]),
                               g_strdup_printf("shadow%d", i));
    }
}

void linger_instruction_abandoned(void)
{
    if (linger_sees_all_accesses) {
        linger_engine->instruction_abandoned();
    }
}

static void export_op(TCGOp *op, struct linger_op *out)
{
    const TCGOpDef *def = &tcg_op_defs[op->opc];
    int temps;

    out->opcode = op->opc;
    if (op->opc == INDEX_op_call) {
        out->type = out->vece = 0;
        out->outputs = TCGOP_CALLO(op);
        out->inputs = TCGOP_CALLI(op);
        out->constants = 1;
    } else {
        out->type = TCGOP_TYPE(op);
        out->vece = def->flags & TCG_OPF_VECTOR ? TCGOP_VECE(op) : 0;
        out->outputs = def->nb_oargs;
        out->inputs = def->nb_iargs;
        out->constants = def->nb_cargs;
    }

    temps = out->outputs + out->inputs;
    assert(temps + out->constants <= LINGER_MAX_ARGS);
    for (int i = 0; i < temps + out->constants; i++) {
        out->args[i] = i < temps ? temp_idx(arg_temp(op->args[i])) : op->args[i];
    }
    if (op->opc == INDEX_op_call) {
        out->args[temps] = (uintptr_t)tcg_call_info(op)->name;
    }
}

static void import_op(const struct linger_op *in, TCGTemp *const *temps)
{
    int count = in->outputs + in->inputs;
    TCGOp *op;

    if (in->opcode == LINGER_OP_MODEL) {
        tcg_gen_call1(linger_engine->model, &model_info, NULL,
                      tcgv_i32_temp(tcg_constant_i32(in->args[0])));
        return;
    }

    op = tcg_emit_op(in->opcode, count + in->constants);
    TCGOP_TYPE(op) = in->type;
    TCGOP_VECE(op) = in->vece;
    for (int i = 0; i < count + in->constants; i++) {
        op->args[i] = i < count ? temp_arg(temps[in->args[i]]) : in->args[i];
    }
}

static void mark_access(TCGOp *op, MemOp mark)
{
    const TCGOpDef *def = &tcg_op_defs[op->opc];

    op->args[def->nb_oargs + def->nb_iargs] |= make_memop_idx(mark, 0);
}

static bool is_access(const TCGOp *op)
{
    return op->opc >= INDEX_op_qemu_ld_i32 && op->opc <= INDEX_op_qemu_st_i128;
}

static bool needs_tracking(TCGContext *s)
{
    TCGOp *op;

    QTAILQ_FOREACH(op, &s->ops, link) {
        if (op->opc == INDEX_op_call && linger_engine->helper_needs_tracking(tcg_call_info(op)->name)) {
            return true;
        }
    }
    return false;
}

static void mark_plain(TCGContext *s)
{
    TCGOp *op;

    QTAILQ_FOREACH(op, &s->ops, link) {
        if (is_access(op)) {
            mark_access(op, LINGER_MO_PLAIN);
        }
    }
}

/* Returns the ops themselves, by their index in `block`. */
static TCGOp **export_block(TCGContext *s, struct linger_block *block)
{
    struct linger_temp *temps = tcg_malloc(s->nb_temps * sizeof(*temps));
    struct linger_op *exported = tcg_malloc(s->nb_ops * sizeof(*exported));
    TCGOp *op, **ops = tcg_malloc(s->nb_ops * sizeof(*ops));

    *block = (struct linger_block) { .temps = temps, .temp_count = s->nb_temps, .ops = exported };
    for (int i = 0; i < s->nb_temps; i++) {
        const TCGTemp *temp = &s->temps[i];

        temps[i] = (struct linger_temp) {
            .kind = temp->kind,
            .type = temp->type,
            .value = temp->kind == TEMP_GLOBAL ? temp->mem_offset : temp->val,
        };
    }
    QTAILQ_FOREACH(op, &s->ops, link) {
        ops[block->op_count] = op;
        export_op(op, &exported[block->op_count++]);
    }
    return ops;
}

static void add_shadow_ops(TCGContext *s, const struct linger_block *block, TCGOp **ops)
{
    struct linger_block additions;
    TCGTemp **temps;

    linger_engine->instrument(block, s->gen_tb->cflags & LINGER_CF_SAMPLE, &additions);

    /* Running out of temps jumps back to the translator, so no Rust frame may be live here. */
    temps = tcg_malloc((block->temp_count + additions.temp_count) * sizeof(*temps));
    for (size_t i = 0; i < block->temp_count; i++) {
        temps[i] = &s->temps[i];
    }
    for (size_t i = 0; i < additions.temp_count; i++) {
        const struct linger_temp *temp = &additions.temps[i];

        temps[block->temp_count + i] = temp->kind == TEMP_CONST
            ? tcg_constant_internal(temp->type, temp->value)
            : tcg_temp_new_internal(temp->type, temp->kind);
    }

    for (size_t i = 0; i < additions.op_count; i++) {
        uint32_t before = additions.ops[i].before;

        s->emit_before_op = before < block->op_count ? ops[before] : NULL;
        if (additions.ops[i].opcode == LINGER_OP_TRACK) {
            const uint64_t *args = additions.ops[i].args;

            mark_access(ops[before], LINGER_MO_TRACKED | args[0] << LINGER_MO_ROUTE_SHIFT |
                                         (args[1] ? LINGER_MO_CLEAN : 0));
        } else {
            import_op(&additions.ops[i], temps);
        }
    }
    s->emit_before_op = NULL;
}

void linger_instrument(TCGContext *s, TranslationBlock *tb)
{
    bool guards = tb->cflags & LINGER_CF_GUARD, tracks = tb->cflags & LINGER_CF_TRACK;
    uint64_t registers = 0;

    tb->linger_is_provisional = false;
    if (linger_is_elastic && !tracks && needs_tracking(s)) {
        tracks = linger_has_started;
        tb->linger_is_provisional = !tracks;
    }
    if (guards || tracks) {
        struct linger_block block;
        TCGOp **ops = export_block(s, &block);

        registers = guards ? linger_engine->used_registers(&block) : 0;
        if (tracks) {
            add_shadow_ops(s, &block, ops);
        }
    }
    if (linger_is_elastic && !tracks) {
        mark_plain(s);
    }
    if (registers) {
        linger_gen_guard(s, registers);
    }
}

static gboolean list_block(gpointer key, gpointer block, gpointer list)
{
    g_ptr_array_add(list, block);
    return false;
}

void linger_discard_blocks(bool (*is_stale)(const TranslationBlock *, uint64_t), uint64_t detail)
{
    g_autoptr(GPtrArray) blocks = g_ptr_array_new();

    tcg_tb_foreach(list_block, blocks);
    for (guint i = 0; i < blocks->len; i++) {
        if (is_stale(blocks->pdata[i], detail)) {
            tb_phys_invalidate(blocks->pdata[i], -1);
        }
    }
}

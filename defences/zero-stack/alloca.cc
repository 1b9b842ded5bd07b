// SPDX-License-Identifier: GPL-2.0-or-later
// Zeroes the memory of alloca and of variable-length arrays, at each point where the stack pointer releases it.
#include "zero_stack.h"

#include "backend.h"
#include "gimple.h"
#include "ssa.h"
#include "gimple-iterator.h"
#include "tree-into-ssa.h"

namespace {

// An upper bound on the bytes that any call in this function pushes below its lowest allocation.
long most_pushed_bytes()
{
    const long PADDING = 64;
    long most = 0;
    basic_block block;
    FOR_EACH_BB_FN(block, cfun)
        for (auto at = gsi_start_bb(block); !gsi_end_p(at); gsi_next(&at))
            if (gcall *call = dyn_cast<gcall *>(gsi_stmt(at))) {
                long bytes = 0;
                for (unsigned i = 0; i < gimple_call_num_args(call); i++) {
                    tree type = TREE_TYPE(gimple_call_arg(call, i));
                    bytes += ROUND_UP(MAX(int_size_in_bytes(type), 8), 8) + TYPE_ALIGN_UNIT(type);
                }
                most = MAX(most, bytes);
            }
    return most + PADDING;
}

tree text(const char *value)
{
    return build_string(strlen(value) + 1, value);
}

// Zeroes from just below the stack pointer up to `top`. The code is inline, as a call would put its frame there.
gimple *zero_up_to(tree top, long pushed_bytes)
{
    std::string code = "leaq " + std::to_string(-pushed_bytes) + "(%%rsp), %%rdi; movq %%rdx, %%rcx; "
                       "subq %%rdi, %%rcx; xorl %%eax, %%eax; rep stosb; ";
    vec<tree, va_gc> *inputs = nullptr, *clobbers = nullptr;
    vec_safe_push(inputs, build_tree_list(build_tree_list(NULL_TREE, text("d")), top));
    for (const char *name : {"rdi", "rcx", "rax", "memory"})
        vec_safe_push(clobbers, build_tree_list(NULL_TREE, text(name)));
    gasm *statement = gimple_build_asm_vec(in_any_dialect(code).c_str(), inputs, nullptr, clobbers, nullptr);
    gimple_asm_set_volatile(statement, true);
    return statement;
}

const pass_data ALLOCA = {GIMPLE_PASS, "zero_stack_alloca", OPTGROUP_NONE, TV_NONE, PROP_ssa, 0, 0, 0, 0};

struct alloca_pass : gimple_opt_pass {
    alloca_pass() : gimple_opt_pass(ALLOCA, g) {}

    // GCC makes no tail call in a function that calls alloca, so only returns need handling.
    bool gate(function *function) override { return function->calls_alloca && is_chosen(function); }

    unsigned execute(function *function) override
    {
        long pushed_bytes = most_pushed_bytes();
        tree at_entry = make_ssa_name(ptr_type_node);
        gcall *save = gimple_build_call(builtin_decl_implicit(BUILT_IN_STACK_SAVE), 0);
        gimple_call_set_lhs(save, at_entry);
        gsi_insert_on_edge_immediate(single_succ_edge(ENTRY_BLOCK_PTR_FOR_FN(function)), save);

        basic_block block;
        FOR_EACH_BB_FN(block, function)
            for (auto at = gsi_start_bb(block); !gsi_end_p(at); gsi_next(&at)) {
                gimple *statement = gsi_stmt(at);
                bool restores = gimple_call_builtin_p(statement, BUILT_IN_STACK_RESTORE);
                if (restores || gimple_code(statement) == GIMPLE_RETURN) {
                    tree top = restores ? gimple_call_arg(statement, 0) : at_entry;
                    gsi_insert_before(&at, zero_up_to(top, pushed_bytes), GSI_SAME_STMT);
                }
            }
        mark_virtual_operands_for_renaming(function);
        return TODO_update_ssa_only_virtuals;
    }
};

} // namespace

opt_pass *make_alloca_pass()
{
    return new alloca_pass;
}

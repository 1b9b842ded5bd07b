// SPDX-License-Identifier: GPL-2.0-or-later
// Zeroes the fixed part of a frame, between the epilogue and the return or tail call. At that point the frame
// lies just below the stack pointer, and the registers that were saved in it are restored.
#include "zero_stack.h"

#include "backend.h"
#include "rtl.h"
#include "memmodel.h"
#include "emit-rtl.h"
#include "regs.h"
#include "function-abi.h"
#include "debug.h"

namespace {

using std::string;
using std::to_string;

const long WORD = 8, VECTOR = 16;
// The limits follow the table of ways to zero in docs/layers.md.
const long MOST_BY_WORDS = 2 * WORD, MOST_UNROLLED = 16 * VECTOR, MOST_BY_LOOP = 4096;
const long LOOP_ROUND = 4 * VECTOR;

long frame_bytes()
{
    // GCC's static stack size includes the return address and excludes the red zone.
    long bytes = current_function_static_stack_size - WORD + cfun->machine->frame.red_zone_size +
                 current_function_pushed_stack_size.to_constant();
    if (crtl->stack_realign_needed)
        bytes += crtl->stack_alignment_needed / BITS_PER_UNIT;
    return ROUND_UP(bytes, WORD);
}

// xmm15 never holds an argument or a result, but some calling conventions require it to be preserved.
bool may_use_xmm15()
{
    return TARGET_SSE && !fixed_regs[XMM15_REG] && crtl->abi->clobbers_full_reg_p(XMM15_REG) &&
           !lookup_attribute("no_caller_saved_registers", DECL_ATTRIBUTES(cfun->decl));
}

string below(long bytes, const char *index = "")
{
    return to_string(-bytes) + "(%%rsp" + index + "); ";
}

string vector_instruction(const string &text)
{
    return TARGET_AVX ? "v" + text : text;
}

string zero_xmm15()
{
    return TARGET_AVX ? "vxorps %%xmm15, %%xmm15, %%xmm15; " : "xorps %%xmm15, %%xmm15; ";
}

string store_vector(const string &place)
{
    return vector_instruction("movups %%xmm15, " + place);
}

string by_words(long bytes)
{
    string code;
    for (long at = WORD; at <= bytes; at += WORD)
        code += "movq $0, " + below(at);
    return code;
}

string by_vectors(long bytes)
{
    string code = zero_xmm15();
    long at = bytes;
    // The frame's top is 8 bytes off a multiple of 16, so these stores are aligned except in a leaf function.
    for (; at >= VECTOR; at -= VECTOR)
        code += store_vector(below(at));
    return code + by_words(at);
}

// Any register may hold an argument, so the borrowed ones are pushed and popped, and their stack slots are zeroed.
string borrowing(std::initializer_list<const char *> registers, const string &code)
{
    auto adjust = [](long bytes) {
        return dwarf2out_do_cfi_asm() ? ".cfi_adjust_cfa_offset " + to_string(bytes) + "; " : "";
    };
    string pushes, pops;
    for (const char *name : registers) {
        pushes += string("pushq %%") + name + "; " + adjust(WORD);
        pops = string("popq %%") + name + "; " + adjust(-WORD) + pops;
    }
    return pushes + code + pops + by_words(WORD * registers.size());
}

string by_loop(long bytes)
{
    long rest = bytes - WORD, looped = rest / LOOP_ROUND * LOOP_ROUND;
    string code = zero_xmm15();
    // These stores zero the remainder. They may overlap the memory that the loop zeroes.
    for (long at = rest; at > looped; at -= VECTOR)
        code += store_vector(below(at));
    code += "movq $" + to_string(-looped) + ", %%rax; 1: ";
    for (long at = 0; at < LOOP_ROUND; at += VECTOR)
        code += store_vector(below(-at, ",%%rax"));
    return borrowing({"rax"}, code + "addq $" + to_string(LOOP_ROUND) + ", %%rax; jnz 1b; ");
}

string by_string_instruction(long bytes)
{
    string rest = to_string(bytes - 3 * WORD);
    return borrowing({"rdi", "rcx", "rax"},
                     "movabsq $" + rest + ", %%rcx; movq %%rsp, %%rdi; subq %%rcx, %%rdi; "
                     "xorl %%eax, %%eax; rep stosb; ");
}

rtx zeroing(long bytes)
{
    bool uses_vectors = may_use_xmm15() && bytes > MOST_BY_WORDS && bytes <= MOST_BY_LOOP;
    string code = uses_vectors ? (bytes <= MOST_UNROLLED ? by_vectors(bytes) : by_loop(bytes))
                  : bytes <= MOST_UNROLLED ? by_words(bytes)
                                           : by_string_instruction(bytes);
    rtx statement = gen_rtx_ASM_OPERANDS(VOIDmode, ggc_strdup(in_any_dialect(code).c_str()), "", 0,
                                         rtvec_alloc(0), rtvec_alloc(0), rtvec_alloc(0), UNKNOWN_LOCATION);
    MEM_VOLATILE_P(statement) = true;
    rtx flags = gen_hard_reg_clobber(CCmode, FLAGS_REG);
    // With -fipa-ra, callers keep values in any register that this function does not declare as clobbered.
    rtx vector = gen_hard_reg_clobber(V4SFmode, XMM15_REG);
    return gen_rtx_PARALLEL(VOIDmode, uses_vectors ? gen_rtvec(3, statement, flags, vector)
                                                   : gen_rtvec(2, statement, flags));
}

// A shrink-wrapped function has paths that never set the frame up.
void find_blocks_after_prologue(bitmap found)
{
    auto_vec<basic_block> pending;
    basic_block block;
    rtx_insn *instruction;
    FOR_EACH_BB_FN(block, cfun)
        FOR_BB_INSNS(block, instruction)
            if (!crtl->shrink_wrapped || (INSN_P(instruction) && RTX_FRAME_RELATED_P(instruction)) ||
                (NOTE_P(instruction) && NOTE_KIND(instruction) == NOTE_INSN_PROLOGUE_END))
                if (bitmap_set_bit(found, block->index))
                    pending.safe_push(block);
    while (!pending.is_empty())
        for (edge next : pending.pop()->succs)
            if (bitmap_set_bit(found, next->dest->index))
                pending.safe_push(next->dest);
}

const pass_data FRAMES = {RTL_PASS, "zero_stack_frames", OPTGROUP_NONE, TV_NONE, 0, 0, 0, 0, 0};

struct frames_pass : rtl_opt_pass {
    frames_pass() : rtl_opt_pass(FRAMES, g) {}

    // The unwinder's own functions return on another frame's stack.
    bool gate(function *function) override
    {
        return is_chosen(function) && function->su && !crtl->calls_eh_return;
    }

    unsigned execute(function *function) override
    {
        long bytes = frame_bytes();
        if (bytes <= 0)
            return 0;
        auto_bitmap framed;
        find_blocks_after_prologue(framed);
        basic_block block;
        rtx_insn *last;
        FOR_EACH_BB_FN(block, function)
            FOR_BB_INSNS(block, last)
                if (bitmap_bit_p(framed, block->index) &&
                    (returnjump_p(last) || (CALL_P(last) && SIBLING_CALL_P(last))))
                    emit_insn_before(zeroing(bytes), last);
        return 0;
    }
};

} // namespace

opt_pass *make_frames_pass()
{
    return new frames_pass;
}

/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Calls into the engine at chosen instructions, and for accesses to chosen pages. */

#include "qemu/osdep.h"
#include "cpu.h"
#include "exec/cputlb.h"
#include "exec/exec-all.h"
#include "exec/tb-flush.h"
#include "qemu/bitmap.h"
#include "tcg/helper-info.h"
#include "tcg/tcg-op.h"
#include "exec/helper-head.h.inc"
#include "linger/internal.h"

/* A block is shared by all the addresses that map its page, so only the offset is known early. */
static DECLARE_BITMAP(probed_offsets, TARGET_PAGE_SIZE);
static bool pages_are_probed;

static TCGHelperInfo probe_info = {
    .name = "linger_probe",
    .flags = TCG_CALL_NO_WG,
    .typemask = dh_typemask(void, 0) | dh_typemask(i32, 1),
};

static void helper_probe(uint32_t offset)
{
    /* Blocks are position-independent, so eip is always somewhere in the right page. */
    linger_engine->probe((cpu_env(first_cpu)->eip & TARGET_PAGE_MASK) | offset, GETPC());
}

void linger_gen_probe(uint64_t pc)
{
    uint32_t offset = pc & ~TARGET_PAGE_MASK;

    if (test_bit(offset, probed_offsets)) {
        tcg_gen_call1(helper_probe, &probe_info, NULL, tcgv_i32_temp(tcg_constant_i32(offset)));
    }
}

static void flush_blocks(CPUState *cpu, run_on_cpu_data unused)
{
    tb_flush(cpu);
}

void linger_probe_instruction(uint64_t pc)
{
    /* The caller may be inside a block, which has to end first. */
    if (!test_and_set_bit(pc & ~TARGET_PAGE_MASK, probed_offsets)) {
        async_run_on_cpu(first_cpu, flush_blocks, RUN_ON_CPU_NULL);
    }
}

bool linger_page_is_probed(uint64_t vaddr)
{
    return pages_are_probed && linger_engine->page_is_probed(vaddr);
}

static void flush_tlb(CPUState *cpu, run_on_cpu_data unused)
{
    tlb_flush(cpu);
}

void linger_probed_pages_changed(void)
{
    pages_are_probed = linger_sees_all_accesses = true;
    /* The caller may be inside an access, which points into the TLB. */
    async_run_on_cpu(first_cpu, flush_tlb, RUN_ON_CPU_NULL);
}

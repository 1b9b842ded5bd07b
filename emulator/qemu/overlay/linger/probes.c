/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Calls into the engine at chosen instructions, and for accesses to chosen pages. */

#include "qemu/osdep.h"
#include "cpu.h"
#include "exec/address-spaces.h"
#include "exec/cputlb.h"
#include "exec/exec-all.h"
#include "exec/translation-block.h"
#include "qemu/bitmap.h"
#include "tcg/helper-info.h"
#include "tcg/tcg-op.h"
#include "exec/helper-head.h.inc"
#include "linger/internal.h"

/* A block is shared by all the addresses that map its page, so only the offset is known early. */
static DECLARE_BITMAP(probed_offsets, TARGET_PAGE_SIZE);

/* The probed offsets for which no older block is left in any page. */
static DECLARE_BITMAP(complete_offsets, TARGET_PAGE_SIZE);
/* The kernel's addresses for which none is left in their own page. */
static GHashTable *complete_addresses;

bool linger_pages_are_probed;

static TCGHelperInfo probe_info = {
    .name = "linger_probe",
    .flags = TCG_CALL_NO_WG,
    .typemask = dh_typemask(void, 0) | dh_typemask(i32, 1),
};

/* What marks the no-op of linger.h. */
#define REQUEST_DISPLACEMENT 0x72676e6c

static TCGHelperInfo request_info = {
    .name = "linger_request",
    .flags = TCG_CALL_NO_WG,
    .typemask = dh_typemask(void, 0),
};

static void helper_probe(uint32_t offset)
{
    /* Blocks are position-independent, so eip is always somewhere in the right page. */
    linger_engine->probe((cpu_env(linger_cpu)->eip & TARGET_PAGE_MASK) | offset, GETPC());
}

void linger_gen_probe(uint64_t pc)
{
    uint32_t offset = pc & ~TARGET_PAGE_MASK;

    if (test_bit(offset, probed_offsets)) {
        tcg_gen_call1(helper_probe, &probe_info, NULL, tcgv_i32_temp(tcg_constant_i32(offset)));
    }
}

static void helper_request(void)
{
    linger_engine->request(GETPC());
}

void linger_gen_nop(int64_t displacement)
{
    if (displacement == REQUEST_DISPLACEMENT) {
        tcg_gen_call0(helper_request, &request_info, NULL);
    }
}

static bool holds_offset(const TranslationBlock *block, uint64_t offset)
{
    return ((offset - tb_page_addr0(block)) & ~TARGET_PAGE_MASK) < block->size;
}

/* Returns false unless `pc` is the kernel's and is in RAM. Only then is its page known for good. */
static bool discard_in_kernel(uint64_t pc)
{
    hwaddr page = (int64_t)pc < 0 ? cpu_get_phys_page_debug(linger_cpu, pc & TARGET_PAGE_MASK) : -1;
    hwaddr within, length = 1;
    MemoryRegion *region;

    if (page == -1) {
        return false;
    }
    RCU_READ_LOCK_GUARD();
    region = address_space_translate(&address_space_memory, page | (pc & ~TARGET_PAGE_MASK), &within,
                                     &length, false, MEMTXATTRS_UNSPECIFIED);
    if (!memory_region_is_ram(region)) {
        return false;
    }
    within += memory_region_get_ram_addr(region);
    tb_invalidate_phys_range(within, within);
    return true;
}

void linger_probe_instruction(uint64_t pc)
{
    uint64_t offset = pc & ~TARGET_PAGE_MASK;

    if (!complete_addresses) {
        complete_addresses = g_hash_table_new(NULL, NULL);
    }
    if (test_bit(offset, complete_offsets) || g_hash_table_contains(complete_addresses, (void *)pc)) {
        return;
    }
    set_bit(offset, probed_offsets);
    if (discard_in_kernel(pc)) {
        g_hash_table_add(complete_addresses, (void *)pc);
    } else {
        set_bit(offset, complete_offsets);
        linger_discard_blocks(holds_offset, offset);
    }
}

static bool any_block(const TranslationBlock *block, uint64_t unused)
{
    return true;
}

void linger_probe_every_instruction(void)
{
    bitmap_fill(probed_offsets, TARGET_PAGE_SIZE);
    bitmap_fill(complete_offsets, TARGET_PAGE_SIZE);
    linger_discard_blocks(any_block, 0);
}

bool linger_page_is_probed(uint64_t vaddr, uint64_t physical)
{
    return linger_pages_are_probed && linger_engine->page_is_probed(vaddr, physical);
}

void linger_probe_page(uint8_t *host)
{
    linger_flag_page(QEMU_ALIGN_PTR_DOWN(host, TARGET_PAGE_SIZE), TLB_FORCE_SLOW);
}

static void flush_tlb(CPUState *cpu, run_on_cpu_data unused)
{
    tlb_flush(cpu);
}

void linger_probed_pages_changed(void)
{
    CPUState *cpu;

    linger_pages_are_probed = linger_sees_all_accesses = true;
    /* The caller may be inside an access, which points into the TLB. */
    CPU_FOREACH(cpu) {
        async_run_on_cpu(cpu, flush_tlb, RUN_ON_CPU_NULL);
    }
}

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

/*
 * A program's block is shared by all the addresses that map its page, so only the offset is known
 * early. The kernel's code has one address.
 */
static DECLARE_BITMAP(user_offsets, TARGET_PAGE_SIZE);
/* At these offsets, a probe also depends on which part of which file the page holds. */
static DECLARE_BITMAP(function_offsets, TARGET_PAGE_SIZE);
static GHashTable *kernel_addresses;
static bool probes_everything;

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

static bool is_in_kernel(uint64_t pc)
{
    return (int64_t)pc < 0;
}

static bool is_probed(uint64_t pc)
{
    if (is_in_kernel(pc)) {
        return kernel_addresses && g_hash_table_contains(kernel_addresses, (void *)pc);
    }
    return test_bit(pc & ~TARGET_PAGE_MASK, user_offsets);
}

/* The modes other than elastic do not ask, and so check the answers. */
static bool is_probed_function(uint64_t pc)
{
    return !is_in_kernel(pc) && test_bit(pc & ~TARGET_PAGE_MASK, function_offsets) &&
           (!linger_is_elastic || linger_engine->may_be_probed_function(pc));
}

void linger_gen_probe(uint64_t pc)
{
    uint32_t offset = pc & ~TARGET_PAGE_MASK;

    if (probes_everything || is_probed(pc) || is_probed_function(pc)) {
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

/* The offsets at which older blocks lack a probe: in the kernel, and in programs. */
struct new_probes {
    DECLARE_BITMAP(kernel, TARGET_PAGE_SIZE);
    DECLARE_BITMAP(user, TARGET_PAGE_SIZE);
};

static bool lacks_probe(const TranslationBlock *block, uint64_t detail)
{
    const struct new_probes *probes = (const void *)detail;
    const unsigned long *offsets = block->flags & HF_CPL_MASK ? probes->user : probes->kernel;
    uint64_t start = tb_page_addr0(block) & ~TARGET_PAGE_MASK, end = start + block->size;
    uint64_t in_first = MIN(end, TARGET_PAGE_SIZE), in_second = end - in_first;

    return find_next_bit(offsets, in_first, start) < in_first ||
           find_first_bit(offsets, in_second) < in_second;
}

/* Returns false unless `pc` is in RAM now. */
static bool discard_in_kernel(uint64_t pc)
{
    hwaddr page = cpu_get_phys_page_debug(linger_cpu, pc & TARGET_PAGE_MASK);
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

/* Finding the blocks at an offset means looking at all of them, so that is done once. */
void linger_probe_instructions(const uint64_t *pcs, size_t count)
{
    struct new_probes probes = { 0 };
    bool has_any = false;

    if (!kernel_addresses) {
        kernel_addresses = g_hash_table_new(NULL, NULL);
    }
    for (const uint64_t *pc = pcs; pc < pcs + count; pc++) {
        uint64_t offset = *pc & ~TARGET_PAGE_MASK;

        if (is_probed(*pc)) {
            continue;
        }
        if (!is_in_kernel(*pc)) {
            set_bit(offset, user_offsets);
            set_bit(offset, probes.user);
            has_any = true;
        } else if (g_hash_table_add(kernel_addresses, (void *)*pc) && !discard_in_kernel(*pc)) {
            set_bit(offset, probes.kernel);
            has_any = true;
        }
    }
    if (has_any) {
        linger_discard_blocks(lacks_probe, (uintptr_t)&probes);
    }
}

void linger_probe_functions(const uint64_t *pcs, size_t count)
{
    struct new_probes probes = { 0 };

    for (const uint64_t *pc = pcs; pc < pcs + count; pc++) {
        set_bit(*pc & ~TARGET_PAGE_MASK, function_offsets);
        set_bit(*pc & ~TARGET_PAGE_MASK, probes.user);
    }
    linger_discard_blocks(lacks_probe, (uintptr_t)&probes);
}

static bool any_block(const TranslationBlock *block, uint64_t unused)
{
    return true;
}

void linger_probe_every_instruction(void)
{
    probes_everything = true;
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

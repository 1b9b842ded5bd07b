/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Guest RAM, with its shadow at a fixed offset. */

#include "qemu/osdep.h"
#include <asm/prctl.h>
#include <sys/syscall.h>
#include "cpu.h"
#include "exec/cpu-common.h"
#include "exec/memory.h"
#include "exec/ram_addr.h"
#include "hw/boards.h"
#include "hw/core/cpu.h"
#include "qemu/cutils.h"
#include "qemu/error-report.h"
#include "qemu/units.h"
#include "linger/internal.h"

#define HUGE_PAGE (2 * MiB)

#define PAGE (4 * KiB)

bool linger_sees_all_accesses, linger_has_started;

enum page_state { CLEAN, TAINTED, PARTLY_WIPED };

static uint8_t *arena;
static uint8_t page_states[LINGER_SHADOW_OFFSET / PAGE];
static uint8_t permits[LINGER_SHADOW_OFFSET / PAGE];

void *linger_ram_alloc(size_t size, uint64_t *align, bool shared, bool noreserve)
{
    static size_t used;
    uint8_t *block;

    if (!arena) {
        void *reserved = mmap(NULL, 2 * LINGER_SHADOW_OFFSET + HUGE_PAGE, PROT_NONE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (reserved == MAP_FAILED) {
            return NULL;
        }
        arena = QEMU_ALIGN_PTR_UP((uint8_t *)reserved, HUGE_PAGE);
    }
    if (size > LINGER_SHADOW_OFFSET - HUGE_PAGE - used) {
        errno = ENOMEM;
        return NULL;
    }

    block = arena + used;
    if (mprotect(block, size, PROT_READ | PROT_WRITE) ||
        mprotect(block + LINGER_SHADOW_OFFSET, size, PROT_READ | PROT_WRITE)) {
        return NULL;
    }
    /* A clean page of shadow is the host's one zero page, and a tainted one costs 4 KiB. */
    madvise(block + LINGER_SHADOW_OFFSET, size, MADV_NOHUGEPAGE);
    /* A snapshot then reads all of it, and one call is cheaper than a fault for each page. */
    if (!linger_is_elastic) {
        madvise(block + LINGER_SHADOW_OFFSET, size, MADV_POPULATE_READ);
    }

    /* QEMU unmaps a guard page with each block that it frees. */
    used += ROUND_UP(size + qemu_real_host_page_size(), HUGE_PAGE);
    *align = HUGE_PAGE;
    return block;
}

/* Lets this thread's generated code reach the shadow through %gs. */
void linger_address_shadow(void)
{
    if (syscall(SYS_arch_prctl, ARCH_SET_GS, LINGER_SHADOW_OFFSET)) {
        error_report("cannot set the host's GS base: %s", strerror(errno));
        exit(1);
    }
}

void linger_shadow_changed(uint8_t *host, bool is_tainted)
{
    uint8_t *state = &page_states[(host - arena) / PAGE];

    if (!linger_is_elastic) {
        return;
    }
    if (*state == CLEAN) {
        linger_flag_page(QEMU_ALIGN_PTR_DOWN(host, PAGE), LINGER_TLB_TAINTED);
    }
    *state = is_tainted ? TAINTED : PARTLY_WIPED;
}

uintptr_t linger_permits_by_host_page(void)
{
    return (uintptr_t)permits - (uintptr_t)arena / PAGE;
}

enum linger_permit linger_permit_of(const uint8_t *host)
{
    return permits[(host - arena) / PAGE];
}

void linger_set_permit(uint8_t *host, enum linger_permit permit)
{
    permits[(host - arena) / PAGE] = permit;
    linger_shadow_changed(host, false);
}

/* This saves reading the shadow, which is seldom in the host's caches. */
bool linger_page_is_known_clean(const uint8_t *host)
{
    return linger_is_elastic && page_states[(host - arena) / PAGE] == CLEAN;
}

/* This is asked when a TLB entry is filled. Only then is a partly wiped page tested for taint. */
bool linger_page_is_tainted(const uint8_t *host)
{
    uint8_t *state = &page_states[(host - arena) / PAGE];

    /* While a page has a permit, generated code changes its shadow without telling us. */
    if (*state == PARTLY_WIPED && linger_permit_of(host) == LINGER_PERMIT_NOTHING) {
        *state = buffer_is_zero(host + LINGER_SHADOW_OFFSET, PAGE) ? CLEAN : TAINTED;
    }
    return *state != CLEAN;
}

/*
 * QEMU can note the pages that are written, for its display. Only video memory has any other use
 * for that. The TLB's entries are changed in place, so the guest cannot tell.
 */
static DirtyBitmapSnapshot *take_written_pages(void)
{
    MemoryRegion *ram = current_machine->ram;

    return cpu_physical_memory_snapshot_and_clear_dirty(ram, 0, memory_region_size(ram),
                                                        DIRTY_MEMORY_VGA);
}

/* This may only be called while main memory is all zeros, or is about to be. */
void linger_begin_noting_writes(void)
{
    if (linger_is_elastic) {
        current_machine->ram->dirty_log_mask |= 1 << DIRTY_MEMORY_VGA;
        g_free(take_written_pages());
    }
}

const uint8_t *linger_survey_pages(uint32_t *versions)
{
    MemoryRegion *ram = current_machine->ram;
    ram_addr_t start = memory_region_get_ram_addr(ram);
    size_t pages = memory_region_size(ram) / PAGE;
    g_autofree DirtyBitmapSnapshot *written = NULL;

    if (!linger_is_elastic) {
        return NULL;
    }
    written = take_written_pages();
    for (size_t page = 0; page < pages; page++) {
        versions[page] += cpu_physical_memory_snapshot_get_dirty(written, start + page * PAGE, PAGE);
    }
    return &page_states[((uint8_t *)memory_region_get_ram_ptr(ram) - arena) / PAGE];
}

uint8_t *linger_ram_block(const char *name, size_t *size)
{
    RAMBlock *block = qemu_ram_block_by_name(name);

    assert(block);
    *size = qemu_ram_get_used_length(block);
    return qemu_ram_get_host_addr(block);
}

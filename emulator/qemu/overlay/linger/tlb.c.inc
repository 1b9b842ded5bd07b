/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Part of the softmmu: the flags of pages that hold taint, or are probed. */

QEMU_BUILD_BUG_ON(LINGER_TLB_TAINTED != TLB_FORCE_SLOW >> 1);

static void linger_flag_entry(CPUTLBEntry *entry, int flag)
{
    entry->addr_read |= flag;
    entry->addr_write |= flag;
}

static void linger_flag_entries(CPUTLBEntry *entries, size_t count, uintptr_t host, int flag)
{
    for (CPUTLBEntry *entry = entries; entry < entries + count; entry++) {
        vaddr page = entry->addr_read != -1 ? entry->addr_read : entry->addr_write;

        if ((page & TARGET_PAGE_MASK) + entry->addend == host) {
            linger_flag_entry(entry, flag);
        }
    }
}

/* The entries are changed in place. The guest could see an eviction, through its accessed bits. */
void linger_flag_page(const uint8_t *host, int flag)
{
    CPUState *cpu;

    CPU_FOREACH(cpu) {
        CPUTLB *tlb = &cpu->neg.tlb;

        for (int index = 0; index < NB_MMU_MODES; index++) {
            if (tlb->c.dirty & 1 << index) {
                linger_flag_entries(tlb->f[index].table, tlb_n_entries(&tlb->f[index]),
                                    (uintptr_t)host, flag);
                linger_flag_entries(tlb->d[index].vtable, CPU_VTLB_SIZE, (uintptr_t)host, flag);
            }
        }
    }
}

/* The address must just have been looked up, so that it has an entry. */
bool linger_entry_is_probed(uint64_t vaddr, int mmu_index)
{
    return tlb_entry(linger_cpu, mmu_index, vaddr)->addr_read & TLB_FORCE_SLOW;
}

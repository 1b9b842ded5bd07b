/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Part of the softmmu. */

/* Reports an access whose pages are both resolved, so that it can no longer fault. */
static inline void linger_report_access(const MMULookupLocals *l, MMUAccessType type, uintptr_t ra)
{
    struct linger_access access;

    /* Memory-mapped I/O is always reported, since a step may wait for text on the screen. */
    if (type == MMU_INST_FETCH || !(linger_sees_all_accesses || l->page[0].flags & TLB_MMIO)) {
        return;
    }

    if (!l->page[1].size && !(l->page[0].flags & (TLB_MMIO | TLB_DISCARD_WRITE)) &&
        linger_settle_access(l->page[0].haddr, l->memop, type == MMU_DATA_STORE)) {
        return;
    }

    access = (struct linger_access) {
        .vaddr = l->page[0].addr,
        .site = ra,
        .is_store = type == MMU_DATA_STORE,
        .is_inline = l->memop & LINGER_MO_TRACKED,
        .is_plain = linger_is_plain(l->memop),
        .route = l->memop >> LINGER_MO_ROUTE_SHIFT & LINGER_MO_ROUTE_MASK,
    };
    for (int i = 0; i < 2 && l->page[i].size; i++) {
        const MMULookupPageData *page = &l->page[i];

        access.pieces[i] = (struct linger_piece) {
            .host = page->flags & (TLB_MMIO | TLB_DISCARD_WRITE) ? NULL : page->haddr,
            .physical = page->full->phys_addr | (page->addr & ~TARGET_PAGE_MASK),
            .size = page->size,
        };
    }
    if (!linger_engine->access(&access)) {
        linger_restart_tracking(ra);
    }
}

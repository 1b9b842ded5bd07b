//! The slab objects, pages, vmalloc areas and stacks that the kernel gives back.
//!
//! All ranges are of virtual addresses. Those of slab objects and pages are in the direct map.

use std::ops::Range;

use linger_records::Owner;

use super::ReleaseInspector;
use crate::linux::kernel_pointer;
use crate::linux::page::PageUse;
use crate::machine::PAGE_SIZE;
use crate::{PhysAddr, VirtAddr};

/// The kernel frees nothing larger than a 1 GiB page, and no longer list at once.
const MAX_ORDER: u64 = 18;
const MAX_BULK: u64 = 1 << 16;
const POINTER: u64 = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlabObject {
    pub extent: Range<u64>,
    /// Where the allocator keeps its pointer to the next object while this one is free.
    pub link: Range<u64>,
    cache: VirtAddr,
}

impl ReleaseInspector<'_> {
    /// Whether an address is in the direct map, where all slab objects are.
    pub fn is_direct(&self, address: u64) -> bool {
        self.guest.is_direct(VirtAddr(address))
    }

    /// Whether a direct address is in a slab. This is `None` if its page cannot be read.
    pub fn is_in_slab(&self, address: u64) -> Option<bool> {
        let guest = &self.guest;
        let folio = guest.folio(guest.physical(VirtAddr(address))?)?;
        Some(guest.page_use(folio)? == PageUse::Slab)
    }

    /// The object that holds an address, which must be in a slab.
    pub fn slab_object(&self, address: u64) -> Option<SlabObject> {
        let guest = &self.guest;
        let folio = guest.folio(guest.physical(VirtAddr(address))?)?;
        let cache = guest.slab_cache(folio)?;
        let padding = guest.get(cache, "kmem_cache.red_left_pad")?;
        let first = guest.direct_address(folio.start) + padding;
        let stride = guest.get(cache, "kmem_cache.size")?;
        let start = VirtAddr(address) - (VirtAddr(address) - first).checked_rem(stride)?;
        let size = guest.get(cache, "kmem_cache.object_size")?;
        let link = start + guest.get(cache, "kmem_cache.offset")?;
        (size <= folio.size).then_some(SlabObject {
            extent: start.0..(start + size).0,
            link: link.0..(link + POINTER).0,
            cache,
        })
    }

    pub fn cache_name(&self, object: &SlabObject) -> Option<String> {
        self.guest.cache_name(object.cache)
    }

    /// Whether the kernel runs with `init_on_free=1`.
    pub fn zeroes_on_free(&self) -> bool {
        let key = self.guest.kernel.address_of("init_on_free");
        let count = key.and_then(|key| self.guest.get(key, "static_key.enabled.counter"));
        count.is_some_and(|count| count != 0)
    }

    /// Reads an array of `count` pointers.
    pub fn pointers(&self, array: u64, count: u64) -> Option<Vec<u64>> {
        (count <= MAX_BULK).then(|| self.guest.words(VirtAddr(array), count as usize))?
    }

    /// The objects of the sheaf that has this `rcu_head`.
    pub fn sheaf_objects(&self, head: u64) -> Option<Vec<u64>> {
        let guest = &self.guest;
        // A macro gives the member `rcu_head` this name.
        guest.sheaf_objects(guest.container(kernel_pointer(head)?, "slab_sheaf.callback_head")?)
    }

    /// The memory of each single page on the list at `head`.
    pub fn page_list(&self, head: u64) -> Option<Vec<Range<u64>>> {
        let pages = self.guest.list(kernel_pointer(head)?, "page.lru")?;
        pages
            .iter()
            .map(|page| self.page_block(page.0, 0))
            .collect()
    }

    /// The memory of those single pages in an array that would be freed if they lost a reference.
    pub fn last_references(&self, array: u64, count: u64) -> Option<Vec<Range<u64>>> {
        let guest = &self.guest;
        (count <= guest.ram_end.0 / PAGE_SIZE).then_some(())?;
        let mut blocks = Vec::new();
        for page in guest.words(VirtAddr(array), count as usize)? {
            if guest.references(VirtAddr(page))? == 1 {
                blocks.push(self.page_block(page, 0)?);
            }
        }
        Some(blocks)
    }

    /// The memory of the 2^`order` pages whose first `struct page` is at `page`.
    pub fn page_block(&self, page: u64, order: u64) -> Option<Range<u64>> {
        let start = (self.guest).direct_address(self.guest.page_start(kernel_pointer(page)?)?);
        (order <= MAX_ORDER).then(|| start.0..(start + (PAGE_SIZE << order)).0)
    }

    /// The memory of each folio in a `struct folio_batch`.
    pub fn folio_batch(&self, batch: u64) -> Option<Vec<Range<u64>>> {
        let (guest, batch) = (&self.guest, kernel_pointer(batch)?);
        let count = guest.get(batch, "folio_batch.nr")?;
        let heads = self.pointers(guest.member(batch, "folio_batch.folios")?.0, count)?;
        let memory = |head| {
            let folio = guest.folio(guest.page_start(kernel_pointer(head)?)?)?;
            let start = guest.direct_address(folio.start);
            Some(start.0..(start + folio.size).0)
        };
        heads.into_iter().map(memory).collect()
    }

    /// The memory of the anonymous pages that one process maps, and that otherwise only a CPU's
    /// batch of new pages holds. That batch keeps them from being freed until it is full.
    pub fn batched_private_pages(&self) -> Option<Vec<Range<u64>>> {
        let guest = &self.guest;
        let is_private = |memory: &Range<u64>| {
            let folio = guest.folio(guest.physical(VirtAddr(memory.start))?)?;
            let is_anonymous = guest.page_use(folio)? == PageUse::Anonymous;
            let mappings = guest.page_mappings(folio, folio.start)?;
            Some(is_anonymous && mappings == 1 && guest.references(folio.head)? == 2)
        };
        let mut pages = Vec::new();
        for cpu in guest.cpus() {
            let batch = guest.member(cpu.per_cpu("cpu_fbatches")?, "cpu_fbatches.lru_add")?;
            pages.extend(self.folio_batch(batch.0)?);
        }
        pages.retain(|memory| is_private(memory) == Some(true));
        Some(pages)
    }

    /// Whose a page was, at the start of the call that frees it.
    pub fn owner_before_free(&self, page: PhysAddr) -> Option<Owner> {
        self.guest.owner_before_free(self.guest.folio(page)?)
    }

    /// Whether a page table is known to point at this page.
    pub fn is_mapped(&self, page: PhysAddr) -> bool {
        let guest = &self.guest;
        (guest.folio(page)).is_some_and(|folio| guest.is_page_mapped(folio, page) == Some(true))
    }

    /// The pages that `vfree` gives back for this address.
    pub fn vmalloc_extent(&self, address: u64) -> Option<Range<u64>> {
        let extent = self.guest.vmalloc_area_at(VirtAddr(address))?.extent;
        Some(extent.start.0..extent.end.0)
    }

    /// The whole kernel stack of the running task.
    pub fn task_stack(&self) -> Option<Range<u64>> {
        let stack = self.guest.kernel_stack(self.guest.current()?)?;
        Some(stack.start.0..stack.end.0)
    }

    pub fn interrupt_stack(&self) -> Option<Range<u64>> {
        let stack = self.guest.interrupt_stack()?;
        Some(stack.start.0..stack.end.0)
    }

    /// Whether the interrupt or fault that saved these `pt_regs` broke into a system call, or into
    /// other work that the kernel was doing for a process.
    pub fn interrupted_a_system_call(&self, saved: u64) -> Option<bool> {
        let guest = &self.guest;
        let was_in_kernel = VirtAddr(guest.get(VirtAddr(saved), "pt_regs.ip")?).is_kernel();
        Some(was_in_kernel && guest.pointer(guest.current()?, "task_struct.mm").is_some())
    }
}

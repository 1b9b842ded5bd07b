//! Reads `struct page` to learn what a physical page is used for.

use linger_records::Owner;

use super::page_type::PageType;
use super::{Guest, kernel_pointer};
use crate::machine::PAGE_SIZE;
use crate::{PhysAddr, VirtAddr};

const MAX_FOLIO_ORDER: u64 = 18;
const MAX_BUDDY_ORDER: u32 = 10;
/// Without a vmemmap, each 128 MiB of RAM has an array of pages of its own.
const SECTION_SIZE: u64 = 1 << 27;
/// The low bits of `folio.mapping`.
const MAPPING_ANONYMOUS: u64 = 1;
const MAPPING_FLAGS: u64 = 3;
const VM_HUGETLB: u64 = 1 << 22;

/// A single page, or a compound page made of several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Folio {
    /// The first `struct page`.
    pub head: VirtAddr,
    pub start: PhysAddr,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageUse {
    Slab,
    Anonymous,
    SwapCache,
    /// The page is in the page cache of this `struct address_space`.
    Cache(VirtAddr),
    PageTable,
    /// The page allocator never had the page. It holds the kernel's image, an early allocation or
    /// firmware.
    Reserved,
    /// The reference count is zero. The page is free, or is a later page of a multi-page allocation
    /// that is not a compound page.
    Unreferenced,
    /// The kernel allocated the page, and its `struct page` does not say what for.
    Unmarked,
}

/// Whether this value of `folio.mapping` belongs to anonymous memory.
fn is_anonymous(mapping: u64) -> bool {
    VirtAddr(mapping).is_kernel() && mapping & MAPPING_ANONYMOUS != 0
}

impl Guest<'_> {
    /// The address that page frame 0 would have in the `struct page` array that covers `address`.
    fn page_array(&self, address: PhysAddr) -> Option<VirtAddr> {
        self.vmemmap.or_else(|| {
            let section = address.0 / SECTION_SIZE;
            let per_root = (PAGE_SIZE / self.kernel.size_of("mem_section")?).max(1);
            let roots = self.follow(self.kernel.address_of("mem_section")?)?;
            let root = self.follow(roots + 8 * (section / per_root))?;
            let section = self.element(root, "mem_section", section % per_root)?;
            let flag_count = self.kernel.constant("SECTION_MAP_LAST_BIT")? as u32;
            let tagged = self.get(section, "mem_section.section_mem_map")?;
            kernel_pointer(tagged & u64::MAX.checked_shl(flag_count)?)
        })
    }

    pub fn page_struct(&self, address: PhysAddr) -> Option<VirtAddr> {
        (address < self.ram_end).then_some(())?;
        self.element(self.page_array(address)?, "page", address.0 / PAGE_SIZE)
    }

    /// The memory that a `struct page` describes.
    pub fn page_start(&self, page: VirtAddr) -> Option<PhysAddr> {
        let size = self.kernel.size_of("page")?;
        let section_count = self
            .vmemmap
            .map_or(self.ram_end.0.div_ceil(SECTION_SIZE), |_| 1);
        (0..section_count).find_map(|section| {
            let array = self.page_array(PhysAddr(section * SECTION_SIZE))?;
            let start = PhysAddr(((page - array) / size).checked_mul(PAGE_SIZE)?);
            (self.page_struct(start)? == page).then_some(start)
        })
    }

    /// The first page of the compound page that `page` is a later page of, or else `page` itself.
    fn compound_head(&self, page: VirtAddr) -> Option<VirtAddr> {
        let path = (self.kernel).either_field("page.compound_head", "page.compound_info");
        Some(match self.get(page, path)? {
            link if link & 1 == 0 => page,
            // Depending on its configuration, a kernel stores a mask for the page's own address. No
            // `struct page` lies high enough to be mistaken for one.
            mask if mask >> 32 == u32::MAX.into() => VirtAddr(page.0 & (mask - 1)),
            link => VirtAddr(link - 1),
        })
    }

    pub fn folio(&self, address: PhysAddr) -> Option<Folio> {
        let page = self.page_struct(address)?;
        let (head, start) = match self.compound_head(page)? {
            head if head == page => (page, address.page()),
            head => (head, self.page_start(head)?),
        };
        let order = match self.page_flag(head, "PG_head")? {
            true => {
                let path = (self.kernel).either_field("folio._folio_order", "folio._flags_1");
                self.get(head, path)? & 0xff
            }
            false => 0,
        };
        let size = PAGE_SIZE << (order <= MAX_FOLIO_ORDER).then_some(order)?;
        (address - start < size).then_some(Folio { head, start, size })
    }

    pub fn page_flag(&self, page: VirtAddr, flag: &'static str) -> Option<bool> {
        let bit = self.kernel.constant(flag)? as u32;
        Some(self.get(page, "page.flags")?.checked_shr(bit)? & 1 == 1)
    }

    pub fn references(&self, page: VirtAddr) -> Option<u64> {
        self.get(page, "page._refcount")
    }

    /// The offset of `address` in its file. For anonymous memory, see `Vma::anonymous_offset`.
    pub fn offset_in_mapping(&self, folio: Folio, address: PhysAddr) -> Option<u64> {
        let start = self
            .get(folio.head, "folio.index")?
            .checked_mul(PAGE_SIZE)?;
        start.checked_add(address - folio.start)
    }

    pub fn page_use(&self, folio: Folio) -> Option<PageUse> {
        let flag = |name| self.page_flag(folio.head, name);
        let page_type = self.page_type(folio.head)?;
        let mapping = self.get(folio.head, "folio.mapping")?;
        Some(if page_type == PageType::Slab {
            PageUse::Slab
        } else if page_type == PageType::LargeKmalloc {
            // Like a slab, it may be in use with no references.
            PageUse::Unmarked
        } else if flag("PG_reserved")? {
            PageUse::Reserved
        } else if self.references(folio.head)? == 0 {
            PageUse::Unreferenced
        } else if page_type == PageType::Table {
            PageUse::PageTable
        } else if flag("PG_swapbacked")? && flag("PG_swapcache")? {
            PageUse::SwapCache
        } else if is_anonymous(mapping) {
            PageUse::Anonymous
        } else if VirtAddr(mapping).is_kernel() && mapping & MAPPING_FLAGS == 0 {
            PageUse::Cache(VirtAddr(mapping))
        } else {
            PageUse::Unmarked
        })
    }

    /// Whose a page was that is on its way to the page allocator. It has lost its references by then,
    /// and a file's page its mapping, but the allocator has not yet cleared the rest.
    pub fn owner_before_free(&self, folio: Folio) -> Option<Owner> {
        let flag = |name| self.page_flag(folio.head, name);
        let mapping = self.get(folio.head, "folio.mapping")?;
        Some(if is_anonymous(mapping) {
            Owner::Process
        } else if flag("PG_swapbacked")? {
            // A process's shared memory looks just like a file in a tmpfs.
            Owner::Unknown
        } else if flag("PG_uptodate")? {
            Owner::File
        } else {
            Owner::Kernel
        })
    }

    /// Whether an anonymous folio stands in for a file's page in a private mapping.
    ///
    /// All the mappings that share an `anon_vma` map the same file, or none, so the first will do.
    /// They stay in its tree while `munmap` frees their pages, though the process has lost them.
    pub fn is_copy_of_file(&self, folio: Folio) -> Option<bool> {
        let mapping = self.get(folio.head, "folio.mapping")?;
        if mapping & MAPPING_FLAGS != MAPPING_ANONYMOUS {
            return Some(false);
        }
        let anon_vma = VirtAddr(mapping & !MAPPING_FLAGS);
        let first = self.pointer(anon_vma, "anon_vma.rb_root.rb_leftmost")?;
        let link = self.container(first, "anon_vma_chain.rb")?;
        let vma = self.pointer(link, "anon_vma_chain.vma")?;
        // Anonymous memory has a file too if it comes from `/dev/zero` or has huge pages.
        let has_operations = self.get(vma, "vm_area_struct.vm_ops")? != 0;
        let is_huge = self.get(vma, "vm_area_struct.vm_flags")? & VM_HUGETLB != 0;
        Some(self.get(vma, "vm_area_struct.vm_file")? != 0 && has_operations && !is_huge)
    }

    /// Names the kind of free list that holds an unreferenced page, if any does.
    ///
    /// A free block is aligned to its size, has no references, and has its first page on a list.
    /// Testing the page for that, instead of walking every known list, also finds the lists that a
    /// kernel patch adds.
    pub fn free_list(&self, address: PhysAddr) -> Option<&'static str> {
        for order in 0..=MAX_BUDDY_ORDER {
            let page = self.page_struct(PhysAddr(address.0 & !((PAGE_SIZE << order) - 1)))?;
            if self.references(page)? != 0 {
                return None;
            }
            if self.page_type(page)? == PageType::Buddy {
                let covers = self.get(page, "page.private")? >= order.into();
                return covers.then_some("buddy allocator");
            }
            let link = self.member(page, "page.lru")?;
            let next = self
                .pointer(link, "list_head.next")
                .filter(|&next| next != link);
            if next.and_then(|next| self.pointer(next, "list_head.prev")) == Some(link) {
                return Some("per-CPU list");
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{FakeMachine, KernelBuilder};

    const UP_TO_DATE: u64 = 1 << 3;
    const HEAD: u64 = 1 << 6;
    const RESERVED: u64 = 1 << 7;
    const SWAP_BACKED: u64 = 1 << 8;
    const SWAP_CACHE: u64 = 3 << 8;
    const SLAB: u64 = 0xf5 << 24;
    const TABLE: u64 = 0xf2 << 24;
    const BUDDY: u64 = 0xf0 << 24;
    const LARGE_KMALLOC: u64 = 0xf8 << 24;
    const MAPPING: u64 = 0xffff_8880_0001_0000;

    /// A machine in which only the first 64 pages have room for their `struct page`.
    fn machine() -> FakeMachine {
        let page = "flags:8 mapping:8 compound_info:8 lru:list_head private:8 page_type:4 _refcount:4 pad:8";
        let mut machine = KernelBuilder::default()
            .structure("list_head", "next:8 prev:8")
            .structure("page", page)
            .structure("folio", "flags:8 mapping:8 rest:48 _flags_1:8")
            .constant("PG_uptodate", 3)
            .constant("PG_head", 6)
            .constant("PG_reserved", 7)
            .constant("PG_swapbacked", 8)
            .constant("PG_swapcache", 9)
            .constant("PGTY_slab", SLAB >> 24)
            .constant("PGTY_table", TABLE >> 24)
            .constant("PGTY_buddy", BUDDY >> 24)
            .constant("PGTY_large_kmalloc", LARGE_KMALLOC >> 24)
            .symbol("vmemmap_populate")
            .symbol("vmemmap_base")
            .build();
        let vmemmap = machine.allocate();
        machine.set_word(machine.symbol("vmemmap_base"), vmemmap.0);
        machine
    }

    fn frame(number: u64) -> PhysAddr {
        PhysAddr(number * PAGE_SIZE)
    }

    fn set(machine: &mut FakeMachine, number: u64, members: &[(&'static str, u64)]) -> VirtAddr {
        let page = machine.guest().page_struct(frame(number)).unwrap();
        machine.set(page, members);
        page
    }

    #[test]
    fn a_page_is_classified_by_its_type_flags_and_mapping() {
        for (page_type, flags, mapping, references, expected) in [
            (SLAB, 0, MAPPING, 1, PageUse::Slab),
            (SLAB, 0, MAPPING, 0, PageUse::Slab),
            (LARGE_KMALLOC, 0, 0, 0, PageUse::Unmarked),
            (TABLE, 0, 0, 1, PageUse::PageTable),
            (0, RESERVED, 0, 1, PageUse::Reserved),
            (0, SWAP_CACHE, MAPPING | 1, 1, PageUse::SwapCache),
            (0, 0, MAPPING | 1, 1, PageUse::Anonymous),
            (0, 0, MAPPING, 1, PageUse::Cache(VirtAddr(MAPPING))),
            (0, 0, MAPPING, 0, PageUse::Unreferenced),
            (0, 0, 0x400, 1, PageUse::Unmarked),
        ] {
            let mut machine = machine();
            let members = [
                ("page.page_type", page_type),
                ("page.flags", flags),
                ("page.mapping", mapping),
                ("page._refcount", references),
            ];
            set(&mut machine, 5, &members);
            let guest = machine.guest();
            assert_eq!(
                guest.page_use(guest.folio(frame(5)).unwrap()),
                Some(expected)
            );
        }
    }

    #[test]
    fn a_page_that_is_being_freed_still_shows_whose_it_was() {
        for (flags, mapping, expected) in [
            (UP_TO_DATE | SWAP_BACKED, MAPPING | 1, Owner::Process),
            (UP_TO_DATE | SWAP_BACKED, 0, Owner::Unknown),
            (UP_TO_DATE, 0, Owner::File),
            (0, 0, Owner::Kernel),
        ] {
            let mut machine = machine();
            let members = [("page.flags", flags), ("page.mapping", mapping)];
            set(&mut machine, 5, &members);
            let guest = machine.guest();
            let owner = guest.owner_before_free(guest.folio(frame(5)).unwrap());
            assert_eq!(owner, Some(expected));
        }
    }

    #[test]
    fn a_tail_page_belongs_to_its_head_only_if_the_folio_covers_it() {
        let mut machine = machine();
        let head = set(
            &mut machine,
            8,
            &[("page.flags", HEAD), ("folio._flags_1", 2)],
        );
        // Four `struct page` take 256 bytes.
        for (tail, link) in [(10, !255), (11, head.0), (12, head.0)] {
            set(&mut machine, tail, &[("page.compound_info", link | 1)]);
        }
        let (start, size) = (frame(8), 4 * PAGE_SIZE);
        for tail in [10, 11] {
            let folio = machine.guest().folio(frame(tail) + 9);
            assert_eq!(folio, Some(Folio { head, start, size }));
        }
        assert_eq!(machine.guest().folio(frame(12)), None);
        assert_eq!(machine.guest().folio(machine.guest().ram_end), None);
        machine.set(head, &[("folio._flags_1", 200)]);
        assert_eq!(machine.guest().folio(frame(8)), None);
    }

    #[test]
    fn an_unreferenced_page_is_free_only_inside_a_block_that_is_on_a_list() {
        let mut machine = machine();
        set(
            &mut machine,
            8,
            &[("page.page_type", BUDDY), ("page.private", 2)],
        );
        set(&mut machine, 16, &[("page._refcount", 1)]);
        let list = machine.allocate();
        let page = set(&mut machine, 20, &[("page.lru.next", list.0)]);
        let link = machine.guest().member(page, "page.lru").unwrap();
        machine.set(list, &[("list_head.prev", link.0)]);
        let lists = [11, 12, 17, 20].map(|number| machine.guest().free_list(frame(number)));
        assert_eq!(
            lists,
            [Some("buddy allocator"), None, None, Some("per-CPU list")]
        );
    }
}

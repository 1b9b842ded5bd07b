//! Describes the kernel's own memory: its image, slabs, vmalloc areas, other allocated pages and
//! free pages.

use linger_records::{Owner, Region, State};
use rustc_hash::FxHashMap;

use super::{Finding, Survey, rest_of_page};
use crate::linux::Guest;
use crate::linux::page::Folio;
use crate::machine::PAGE_SIZE;
use crate::symbols::Symbols;
use crate::{PhysAddr, VirtAddr};

/// Maps each page of a vmalloc area to its virtual address and to the code that allocated the area.
pub(super) type VmallocPages = FxHashMap<PhysAddr, (VirtAddr, VirtAddr)>;

fn vmalloc_pages(guest: &Guest) -> VmallocPages {
    let pages = guest
        .vmalloc_areas()
        .into_iter()
        .flatten()
        .flat_map(|area| {
            let pages = (area.extent.start.0..area.extent.end.0).step_by(PAGE_SIZE as usize);
            pages.map(move |page| (VirtAddr(page), area.caller))
        });
    (pages.take((guest.ram_end.0 / PAGE_SIZE) as usize))
        .filter_map(|(page, caller)| Some((guest.physical(page)?, (page, caller))))
        .collect()
}

fn by_symbol(symbols: &Symbols, region: Region, address: u64) -> Finding {
    let finding = Finding::new(Owner::Kernel, region, State::Live, rest_of_page(address));
    match symbols.at(address) {
        Some(symbol) => finding.at_most(symbol.extent.end - address).note(format!(
            "{}+{:#x}",
            symbol.name,
            address - symbol.extent.start
        )),
        None => finding.at_most(
            symbols
                .next_start(address)
                .map_or(u64::MAX, |n| n - address),
        ),
    }
}

impl Survey<'_> {
    /// Prefers a claim on `address`, which says more than the allocator can, and falls back on
    /// `otherwise`.
    fn claimed_or(&self, address: PhysAddr, otherwise: impl FnOnce() -> Finding) -> Finding {
        let claim = self.claims().at(address);
        claim.unwrap_or_else(|distance| otherwise().at_most(distance))
    }

    pub(super) fn in_slab(&self, folio: Folio, physical: PhysAddr) -> Option<Finding> {
        let mut slabs = self.slabs.borrow_mut();
        let slab = slabs
            .entry(folio.head)
            .or_insert_with(|| self.guest.slab(folio))
            .as_ref()?;
        let address = self.guest.direct_address(physical);
        let region = Region::slab(&slab.cache_name);
        let finding =
            |state, length| Finding::new(Owner::Kernel, region.clone(), state, length).at(address);
        let Some((object, state)) = slab.object_at(address) else {
            let padding = finding(State::Reused, slab.first_object() - address);
            return Some(
                padding
                    .at_most(rest_of_page(physical.0))
                    .note("in no object"),
            );
        };
        let offset = address - object.start;
        let finding = finding(state, object.end - address)
            .note(format!("object {:?}+{offset:#x}", object.start));
        Some(match state {
            State::Freed => finding,
            _ => match self.claims().at(physical) {
                Ok(claim) => claim.at_most(finding.length).note(format!("in {region}")),
                Err(distance) if distance < rest_of_page(physical.0) => finding.at_most(distance),
                // The rest of this page is unclaimed, but the object may continue into a claim on
                // the next page.
                Err(distance) => match self.claims().at(physical + distance) {
                    Ok(_) => finding.at_most(distance),
                    Err(further) => finding.at_most(distance + further),
                },
            },
        })
    }

    pub(super) fn in_reserved_page(&self, physical: PhysAddr) -> Finding {
        self.claimed_or(physical, || {
            let kernel = self.guest.kernel;
            self.in_per_cpu_data(physical)
                .unwrap_or_else(|| match kernel.image_virtual(physical) {
                    Some(address) => {
                        by_symbol(kernel.symbols(), Region::Data, address.0).at(address)
                    }
                    None => Finding::new(Owner::Kernel, Region::Reserved, State::Unknown, u64::MAX),
                })
        })
    }

    fn in_per_cpu_data(&self, physical: PhysAddr) -> Option<Finding> {
        let kernel = self.guest.kernel;
        let first = kernel.address_of("__per_cpu_start")?;
        let size = kernel.address_of("__per_cpu_end")? - first;
        self.guest.cpus().find_map(|guest| {
            let offset = physical - guest.physical(guest.this_cpu(first))?;
            (offset < size).then(|| {
                let variable = first + offset;
                let mut finding = by_symbol(kernel.symbols(), Region::PerCpu, variable.0);
                // A CPU is on this stack only for a few instructions, as it enters or leaves the kernel.
                if kernel
                    .symbols()
                    .at(variable.0)
                    .is_some_and(|it| it.name == "entry_stack_storage")
                {
                    finding.holder.state = Some(State::DeadStack);
                }
                finding.at(guest.this_cpu(variable)).of_cpu(Some(guest.cpu))
            })
        })
    }

    pub(super) fn in_unmarked_page(&self, folio: Folio, physical: PhysAddr) -> Finding {
        self.claimed_or(physical, || {
            self.in_vmalloc_area(physical).unwrap_or_else(|| {
                let start = self.guest.direct_address(folio.start);
                let finding = Finding::new(Owner::Kernel, Region::Pages, State::Live, u64::MAX)
                    .at(self.guest.direct_address(physical));
                match folio.size {
                    PAGE_SIZE => finding,
                    size => finding.note(format!(
                        "large kmalloc or other block of {size} bytes at {start:?}"
                    )),
                }
            })
        })
    }

    fn in_vmalloc_area(&self, physical: PhysAddr) -> Option<Finding> {
        let guest = &self.guest;
        let pages = self.vmalloc_pages.get_or_init(|| vmalloc_pages(guest));
        let &(page, caller) = pages.get(&physical.page())?;
        let address = page + physical.page_offset();
        if let Some(module) = guest.module_at(address) {
            let mut known = self.module_symbols.borrow_mut();
            let symbols = (known.entry(module))
                .or_insert_with(|| guest.module_symbols(module).unwrap_or_default());
            let finding = by_symbol(symbols, Region::Data, address.0).at(address);
            return Some(finding.note(format!("module {}", guest.module_name(module)?)));
        }
        let finding =
            Finding::new(Owner::Kernel, Region::Vmalloc, State::Live, u64::MAX).at(address);
        Some(self.allocated_by(finding, caller))
    }

    pub(super) fn allocated_by(&self, finding: Finding, caller: VirtAddr) -> Finding {
        let in_module = || self.guest.module_name(self.guest.module_at(caller)?);
        match self.guest.kernel.symbols().at(caller.0) {
            Some(function) => finding.note(format!("allocated by {}", function.name)),
            None => match in_module() {
                Some(module) => finding.note(format!("allocated by module {module}")),
                None => finding,
            },
        }
    }

    pub(super) fn in_unreferenced_page(&self, physical: PhysAddr) -> Option<Finding> {
        let length = rest_of_page(physical.0);
        Some(match self.guest.free_list(physical) {
            Some(list) => Finding::new(Owner::Free, Region::Free, State::Freed, length).note(list),
            None => self.claimed_or(physical, || Finding::unknown(length)),
        })
    }
}

//! Recognises the stores with which the kernel copies a page on a program's behalf.

use crate::linux::Guest;
use crate::linux::page::PageUse;
use crate::machine::PAGE_SIZE;
use crate::{Context, CpuState, Kernel, PhysAddr, PhysicalMemory, VirtAddr};

/// Why the kernel may be copying a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyCause {
    /// A write to a page that is shared, or that belongs to a file.
    Fault,
    /// `fork` copies at once a page that is pinned.
    Fork,
    /// Migration, compaction, or the collapse of small pages into a huge one.
    Rearrangement,
}

/// The compiler cannot inline any of these, because each is called from another file or through a
/// pointer.
const CAUSES: [(&str, CopyCause); 5] = [
    ("handle_mm_fault", CopyCause::Fault),
    ("copy_page_range", CopyCause::Fork),
    ("migrate_pages", CopyCause::Rearrangement),
    ("khugepaged", CopyCause::Rearrangement),
    ("madvise_collapse", CopyCause::Rearrangement),
];

impl CopyCause {
    /// The innermost cause on the call stack counts, since a fault may have to compact memory.
    pub fn of(context: &Context, kernel: &Kernel) -> Option<Self> {
        context.task.filter(|task| !task.in_interrupt)?;
        let addresses = context.stack.iter().map(|frame| frame.offset());
        let mut in_kernel = addresses.take_while(|&address| VirtAddr(address).is_kernel());
        in_kernel.find_map(|address| {
            let name = kernel.symbols().at(address)?.name;
            // The compiler moves rare paths to a function such as `migrate_pages.cold`.
            let function = name.split('.').next()?;
            Some(CAUSES.iter().find(|(known, _)| *known == function)?.1)
        })
    }
}

/// The copy of a page that a store is a part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageCopy {
    /// The byte that is being copied.
    pub source: PhysAddr,
    /// Whether the copy replaces the source. Otherwise someone goes on using the source.
    pub is_move: bool,
}

impl PageCopy {
    /// Call this during a store through the virtual `address`, by code that has this `cause`.
    pub fn under_way(
        kernel: &Kernel,
        memory: &dyn PhysicalMemory,
        (cpu, address): (&CpuState, VirtAddr),
        cause: CopyCause,
    ) -> Option<Self> {
        let guest = Guest::new(kernel, memory);
        guest.is_direct(address).then_some(())?;
        let source = source_page(&guest, cpu, address)? + address.page_offset();
        let (from, to) = (guest.folio(source)?, guest.folio(guest.physical(address)?)?);
        let is_anonymous = match guest.page_use(from)? {
            PageUse::Anonymous | PageUse::SwapCache => true,
            PageUse::Cache(_) => false,
            _ => return None,
        };
        let is_move = match (cause, guest.page_use(to)?) {
            (CopyCause::Rearrangement, PageUse::Unmarked | PageUse::Cache(_)) => true,
            // The kernel also copies a page that nobody else maps, if KSM or swap is holding it.
            (CopyCause::Fault, PageUse::Unmarked) => is_anonymous && guest.is_mapped_once(from),
            (CopyCause::Fork, PageUse::Unmarked) => false,
            _ => return None,
        };
        Some(Self { source, is_move })
    }
}

/// The page from which the kernel is copying to `address`, if it is copying one.
pub(super) fn source_page(guest: &Guest, cpu: &CpuState, address: VirtAddr) -> Option<PhysAddr> {
    // Every copy routine keeps its pointers in rsi and rdi, within a few words of each other.
    let (from, to) = (cpu.registers[CpuState::RSI], cpu.registers[CpuState::RDI]);
    let source = (address.page() + from.wrapping_sub(to) + PAGE_SIZE / 2).page();
    let is_copy = guest.is_direct(source) && (VirtAddr(to) + PAGE_SIZE - address) < 2 * PAGE_SIZE;
    guest.physical(source).filter(|_| is_copy)
}

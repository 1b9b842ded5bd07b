//! Lists what one process holds. The rest of a survey works the other way, from a byte to its holder.

use std::collections::BTreeMap;
use std::ops::Range;

use super::process::Process;
use super::{Survey, rest_of_page};
use crate::linux::fs::Filesystem;
use crate::linux::page::PageUse;
use crate::linux::swap::SwapSlot;
use crate::linux::vma::Vma;
use crate::linux::{Guest, kernel_pointer};
use crate::machine::PAGE_SIZE;
use crate::paging::Entry;
use crate::{PhysAddr, VirtAddr};

/// This is enough for every page of an 8 GiB guest to be mapped twice in one process.
const MAX_PAGES: usize = 1 << 22;
/// The saved registers of a task take a few KiB.
const MAX_SAVED_BYTES: u64 = 1 << 16;

/// One page of a process's memory, and the places that have its contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UserPage {
    pub address: VirtAddr,
    pub ram: Option<PhysAddr>,
    /// The offset on the swap disk. A page with neither place is swapped out to somewhere else.
    pub swap: Option<u64>,
}

impl<'a> Survey<'a> {
    /// The ids of the processes that have memory of their own.
    pub fn process_ids(&self) -> Vec<u32> {
        let with_memory = self.processes().all.iter().filter(|it| it.mm.is_some());
        with_memory.map(|it| it.task.pid).collect()
    }

    /// The memory of a process, in order of address. It includes pages that are swapped out, and
    /// shared memory that the process has mapped but not touched. A disk file's own pages are left
    /// out. Returns `None` if the process cannot be found, or its memory cannot be listed in full.
    pub fn pages_of(&self, pid: u32) -> Option<Vec<UserPage>> {
        let mm = self.process(pid)?.mm?;
        let (mut pages, mut budget) = (BTreeMap::new(), MAX_PAGES);
        let mut add = |page: UserPage| {
            budget = budget.checked_sub(1)?;
            pages.entry(page.address).or_insert(page);
            Some(())
        };
        // The page tables come first, since a private copy hides the page of shared memory.
        mm.space.visit_user_pages(|address, entry| match entry {
            Entry::Page { start, .. } if self.is_in_disk_file(start) => Some(()),
            Entry::Page { start, size } => (0..size)
                .step_by(PAGE_SIZE as usize)
                .try_for_each(|offset| add(resident(address + offset, start + offset))),
            Entry::Swapped { device, slot } => {
                match self.swapped(address, SwapSlot { device, slot }) {
                    Some(page) => add(page),
                    None => Some(()),
                }
            }
            Entry::Table(_) => Some(()),
        })?;
        for vma in mm.vmas() {
            if let Some(mapping) = self.guest.memory_file_of(&vma) {
                self.visit_memory_file(mapping, &vma, &mut add)?;
            }
        }
        Some(pages.into_values().collect())
    }

    /// The physical ranges in which the kernel keeps the registers of a process's threads.
    pub fn saved_registers_of(&self, pid: u32) -> Vec<Range<u64>> {
        let threads = self.process(pid).into_iter().flat_map(|it| &it.threads);
        Vec::from_iter(threads.flat_map(|&task| saved_registers(&self.guest, task)))
    }

    /// The same for the running thread alone.
    pub fn own_saved_registers(&self) -> Vec<Range<u64>> {
        let task = self.guest.current();
        task.map_or_else(Vec::new, |task| saved_registers(&self.guest, task))
    }

    /// Whether the CPU's vector registers hold the values of the running thread.
    pub fn has_own_vector_registers(&self) -> bool {
        (self.guest.current()).is_some_and(|task| self.guest.owns_fpu(task))
    }

    /// Whether this byte is in the page cache of a disk, or of a file on one.
    pub fn is_in_disk_file(&self, address: PhysAddr) -> bool {
        matches!(self.page(address), Some((_, PageUse::Cache(it))) if self.guest.is_on_disk(it))
    }

    /// Whether this byte is in a file on no disk, as all shared memory is.
    pub fn is_in_shared_memory(&self, address: PhysAddr) -> bool {
        matches!(self.page(address), Some((_, PageUse::Cache(it))) if !self.guest.is_on_disk(it))
    }

    /// Whether a page table or a tmpfs file may still refer to this offset of the swap disk.
    pub fn is_swap_referenced(&self, offset: u64) -> bool {
        let slot = offset / PAGE_SIZE;
        let users = |device| self.guest.swap_slot_users(SwapSlot { device, slot });
        (self.guest.swap_disk().and_then(users)).is_none_or(|(is_referenced, _)| is_referenced)
    }

    fn process(&self, pid: u32) -> Option<&Process<'a>> {
        self.processes().all.iter().find(|it| it.task.pid == pid)
    }

    /// Returns `None` for the markers that the kernel encodes like swap entries.
    fn swapped(&self, address: VirtAddr, slot: SwapSlot) -> Option<UserPage> {
        self.guest.swap_slot_users(slot)?;
        Some(UserPage {
            address,
            ram: self.guest.swap_cache_page(slot),
            swap: (self.guest.swap_disk() == Some(slot.device) && !self.guest.has_pages_in_zswap())
                .then(|| slot.slot * PAGE_SIZE),
        })
    }

    /// Visits the pages of a file in memory that `vma` covers.
    fn visit_memory_file(
        &self,
        mapping: VirtAddr,
        vma: &Vma,
        visit: &mut impl FnMut(UserPage) -> Option<()>,
    ) -> Option<()> {
        let guest = &self.guest;
        let is_tmpfs = guest.filesystem(guest.mapping_inode(mapping)?) == Some(Filesystem::Tmpfs);
        let pages = guest.member(mapping, "address_space.i_pages")?;
        for (index, entry) in guest.xarray_entries(pages)? {
            let offset = index.wrapping_mul(PAGE_SIZE);
            if let Some(head) = kernel_pointer(entry).filter(|_| entry & 3 == 0) {
                let folio = guest.folio(guest.page_start(head)?)?;
                for within in (0..folio.size).step_by(PAGE_SIZE as usize) {
                    if let Some(address) = vma.address_of(offset.wrapping_add(within)) {
                        visit(resident(address, folio.start + within))?;
                    }
                }
            } else if is_tmpfs
                && entry & 1 == 1
                && let Some(address) = vma.address_of(offset)
                && let Some(page) = self.swapped(address, SwapSlot::from_entry(entry >> 1))
            {
                visit(page)?;
            }
        }
        Some(())
    }
}

fn resident(address: VirtAddr, ram: PhysAddr) -> UserPage {
    UserPage {
        address,
        ram: Some(ram),
        swap: None,
    }
}

fn saved_registers(guest: &Guest, task: VirtAddr) -> Vec<Range<u64>> {
    let general = || Some(guest.user_registers(task)?..guest.kernel_stack(task)?.end);
    let mut parts = Vec::new();
    let [fs, gs] = guest.saved_segment_bases(task);
    let all = [general(), guest.saved_fpu_state(task), fs, gs];
    for Range { mut start, end } in all.into_iter().flatten() {
        while start < end && end - start <= MAX_SAVED_BYTES {
            let size = rest_of_page(start.0).min(end - start);
            parts.extend(guest.physical(start).map(|it| it.0..it.0 + size));
            start = start + size;
        }
    }
    parts
}

//! Finds the processes that have mapped a page of shared memory, whatever their page tables hold.
//!
//! A process can read such a page at any time, even if it has never touched it, or has dropped it
//! from its page tables with `MADV_DONTNEED`.

use rustc_hash::FxHashMap;

use super::{Finding, Survey};
use crate::VirtAddr;
use crate::linux::vma::Vma;

const MAX_MAPPINGS: usize = 1 << 20;

/// The mappings of each file in memory, by its `address_space`. Each comes with its process's index.
pub(super) type SharedMappings = FxHashMap<VirtAddr, Vec<(u32, Vma)>>;

impl Survey<'_> {
    /// Describes the byte at `offset` in a file, once for each mapping whose page table entry for it
    /// is empty. There are none for a file on a disk.
    pub(super) fn absent_sharers(&self, mapping: VirtAddr, offset: u64) -> Vec<Finding> {
        if self.guest.is_on_disk(mapping) {
            return Vec::new();
        }
        let all = self.shared_mappings.get_or_init(|| self.find_shared());
        let sharers = all.get(&mapping).into_iter().flatten();
        let absent = sharers.filter_map(|(process, vma)| {
            let address = vma.address_of(offset)?;
            let space = self.processes().all[*process as usize].mm?.space;
            (space.look_up(address).is_err()).then(|| self.in_process(*process, address))
        });
        absent.collect()
    }

    fn find_shared(&self) -> SharedMappings {
        let processes = (0..).zip(&self.processes().all);
        let spaces = Vec::from_iter(processes.filter_map(|(index, it)| Some((index, it.mm?))));
        let vmas = (spaces.iter()).flat_map(|(index, mm)| mm.vmas().map(|vma| (*index, vma)));
        let mut all = SharedMappings::default();
        for (process, vma) in vmas.take(MAX_MAPPINGS) {
            if let Some(mapping) = self.guest.memory_file_of(&vma) {
                all.entry(mapping).or_default().push((process, vma));
            }
        }
        all
    }
}

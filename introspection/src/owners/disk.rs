//! Finds the holders of the root disk's blocks and of swap slots.

use std::ops::Range;

use linger_records::{Owner, Region, State};

use super::{Finding, Pieces, Survey, cut, rest_of_page};
use crate::ext4::{BlockMap, BlockUse, Ext4};
use crate::linux::fs::CachedDisk;
use crate::linux::page::Folio;
use crate::linux::swap::SwapSlot;
use crate::machine::PAGE_SIZE;
use crate::{PhysAddr, VirtAddr};

impl<'a> Survey<'a> {
    /// The holders of a range of the root disk. Metadata that the kernel has changed but not yet
    /// written back is taken into account.
    pub fn root_disk_holders(&self, offsets: Range<u64>) -> Pieces {
        cut(offsets, |offset| Vec::from_iter(self.on_root_disk(offset)))
    }

    /// The holders of a range of the swap disk.
    pub fn swap_holders(&self, offsets: Range<u64>) -> Pieces {
        let device = self.guest.swap_disk();
        cut(offsets, |offset| match device {
            Some(device) => {
                let slot = offset / PAGE_SIZE;
                self.in_swap_slot(SwapSlot { device, slot }, offset % PAGE_SIZE, Region::Swap)
            }
            None => {
                let finding = Finding::new(Owner::Free, Region::Swap, State::Unknown, u64::MAX);
                vec![finding.note("not in use as swap")]
            }
        })
    }

    pub(super) fn blocks(&self) -> Option<&BlockMap<CachedDisk<'a>>> {
        let scan = || Ext4::open(CachedDisk::new(self.guest, self.root_disk?)).map(BlockMap::new);
        self.blocks.get_or_init(scan).as_ref()
    }

    fn on_root_disk(&self, position: u64) -> Option<Finding> {
        let blocks = self.blocks()?;
        let within = position % blocks.block_size();
        let finding =
            |owner, region, state| Finding::new(owner, region, state, blocks.block_size() - within);
        Some(match blocks.block_use(position / blocks.block_size())? {
            BlockUse::Free => finding(Owner::Free, Region::Free, State::Freed),
            // linger does not parse the journal, so it cannot tell whether this block would be
            // replayed.
            BlockUse::Journal => finding(Owner::Kernel, Region::Journal, State::Unknown),
            BlockUse::Metadata => finding(Owner::Kernel, Region::Metadata, State::Live),
            BlockUse::File {
                inode,
                offset,
                file_size,
                is_written,
            } => {
                let offset = offset + within;
                // ext4 raises the file's size and marks the extent as written only after the data
                // is on disk.
                let finding = match file_size.checked_sub(offset) {
                    _ if !is_written => finding(Owner::File, Region::File, State::Unknown),
                    Some(rest @ 1..) => {
                        finding(Owner::File, Region::File, State::Live).at_most(rest)
                    }
                    _ => finding(Owner::File, Region::File, State::Freed),
                };
                let path = blocks.path(inode);
                finding
                    .note(format!("offset {offset}"))
                    .note_if(!is_written, "allocated, but not marked as written")
                    .note_if(
                        is_written && offset >= file_size,
                        "past the end of the file",
                    )
                    .note_if(path.is_none(), "deleted")
                    .path(path)
            }
        })
    }

    /// If the page is in the page cache of the root block device, adds what its disk block is used
    /// for.
    pub(super) fn with_block_use(
        &self,
        finding: Finding,
        mapping: VirtAddr,
        offset: u64,
    ) -> Finding {
        let is_root = self.guest.root_device_mapping() == Some(mapping);
        let Some(block) = is_root.then(|| self.on_root_disk(offset)).flatten() else {
            return finding;
        };
        let region = block
            .holder
            .region
            .map(|it| it.to_string())
            .unwrap_or_default();
        let what = block.holder.path.unwrap_or(region);
        finding.at_most(block.length).note(format!("block: {what}"))
    }

    pub(super) fn in_swap_cache(&self, folio: Folio, address: PhysAddr) -> Vec<Finding> {
        let slot = self.guest.swap_slot_of(folio, address);
        let in_slot = |slot| self.in_swap_slot(slot, address.page_offset(), Region::SwapCache);
        slot.map(in_slot).unwrap_or_default()
    }

    fn in_swap_slot(&self, slot: SwapSlot, offset: u64, region: Region) -> Vec<Finding> {
        let finding =
            |owner, state| Finding::new(owner, region.clone(), state, rest_of_page(offset));
        let users = match self.guest.swap_slot_users(slot) {
            None => return Vec::new(),
            Some((false, false)) => return vec![finding(Owner::Free, State::Freed)],
            Some((is_referenced, _)) => is_referenced,
        };
        let mut sharers = self.swapped_sharers(slot, offset);
        // A page that has been swapped back in keeps its slot until it is modified.
        if let Some(page) = self.guest.swap_cache_page(slot) {
            sharers.extend(self.sharers(page + offset));
        }
        let in_tmpfs = || {
            let scan =
                || FromIterator::from_iter(self.guest.swapped_tmpfs_pages().unwrap_or_default());
            self.swapped_tmpfs.get_or_init(scan).get(&slot)
        };
        if sharers.is_empty()
            && let Some(&(inode, start)) = in_tmpfs()
            && let Some(mapping) = self.guest.pointer(inode, "inode.i_mapping")
        {
            sharers = self.absent_sharers(mapping, start.wrapping_add(offset));
        }
        if sharers.is_empty() {
            return vec![match in_tmpfs() {
                Some(&(inode, start)) => finding(Owner::File, State::Live)
                    .path(self.inode_path(inode))
                    .note(format!("offset {}; tmpfs", start + offset)),
                None if users => finding(Owner::Unknown, State::Live),
                None => finding(Owner::Free, State::Freed),
            }];
        }
        let in_region = |mut sharer: Finding| match sharer.holder.region.replace(region.clone()) {
            Some(mapping) => sharer.note(format!("from the {mapping}")),
            None => sharer,
        };
        sharers.into_iter().map(in_region).collect()
    }
}

//! Reads swap areas: which slots are in use, and by what.

use super::page::Folio;
use super::{Guest, kernel_pointer};
use crate::machine::PAGE_SIZE;
use crate::{PhysAddr, VirtAddr};

/// The low bits of a `swp_entry_t` are the slot, and the bits above them are the device.
const SLOT_BITS: u32 = 58;
const SLOTS_PER_SPACE: u64 = 1 << 14;
const MAX_DEVICES: u8 = 32;
/// This bit of a `swap_map` entry is set if the slot is in the swap cache. The other bits count its
/// users.
const HAS_CACHE: u8 = 0x40;
/// In a kernel without `swap_map`, a swap table's entry has the count of users in its top bits, and
/// perhaps a flag below them. The entry of a cached slot ends in a frame number and a mark.
const COUNT_SHIFT: u32 = 60;
const FRAME_BITS: u64 = (1 << 59) - 1;
const FRAME_MARK: u64 = 0b10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SwapSlot {
    pub device: u8,
    pub slot: u64,
}

impl SwapSlot {
    pub fn from_entry(entry: u64) -> Self {
        Self {
            device: (entry >> SLOT_BITS) as u8,
            slot: entry & ((1 << SLOT_BITS) - 1),
        }
    }
}

impl Guest<'_> {
    fn swap_device(&self, device: u8) -> Option<VirtAddr> {
        // Only a kernel with CONFIG_SWAP has this function.
        self.kernel.optional_address("si_swapinfo")?;
        self.follow(self.kernel.address_of("swap_info")? + 8 * u64::from(device))
    }

    /// The first swap area that is a whole disk. Slot N of such an area is page N of the disk.
    pub fn swap_disk(&self) -> Option<u8> {
        let is_block_device = |device| {
            let file = self.pointer(self.swap_device(device)?, "swap_info_struct.swap_file")?;
            let is_device =
                self.get(self.file_inode(file)?, "inode.i_mode")? & 0o170000 == 0o060000;
            let disk = || {
                self.pointer(
                    self.pointer(self.swap_device(device)?, "swap_info_struct.bdev")?,
                    "block_device.bd_disk",
                )
            };
            Some(
                is_device
                    && !self
                        .string(self.member(disk()?, "gendisk.disk_name")?)?
                        .starts_with("zram"),
            )
        };
        (0..MAX_DEVICES)
            .take_while(|&device| self.swap_device(device).is_some())
            .find(|&device| is_block_device(device) == Some(true))
    }

    /// Whether zswap holds any page. The slot of such a page has not been written.
    pub fn has_pages_in_zswap(&self) -> bool {
        let count = self.kernel.optional_address("zswap_stored_pages");
        count.is_some_and(|it| self.array(it) != Some([0; 4]))
    }

    /// Returns whether a page table or a tmpfs file refers to the slot, and whether the swap cache
    /// does.
    pub fn swap_slot_users(&self, slot: SwapSlot) -> Option<(bool, bool)> {
        let device = self.swap_device(slot.device)?;
        (slot.slot < self.get(device, "swap_info_struct.max")?).then_some(())?;
        if !self.kernel.has_field("swap_info_struct.swap_map") {
            let entry = self.swap_table_entry(slot)?;
            return Some((entry >> COUNT_SHIFT != 0, entry & 3 == FRAME_MARK));
        }
        let [count] = self.array(self.pointer(device, "swap_info_struct.swap_map")? + slot.slot)?;
        let is_cached = count & HAS_CACHE != 0 || self.swap_cache_page(slot).is_some();
        Some((count & !HAS_CACHE != 0, is_cached))
    }

    /// A slot's word in the table of its cluster (mm/swap_table.h). An unused cluster has no table.
    fn swap_table_entry(&self, slot: SwapSlot) -> Option<u64> {
        let device = self.swap_device(slot.device)?;
        let per_cluster = (self.kernel.size_of("swap_table")? / 8).max(1);
        let clusters = self.pointer(device, "swap_info_struct.cluster_info")?;
        let cluster = self.element(clusters, "swap_cluster_info", slot.slot / per_cluster)?;
        match self.get(cluster, "swap_cluster_info.table")? {
            0 => Some(0),
            table => self.word(VirtAddr(table) + 8 * (slot.slot % per_cluster)),
        }
    }

    /// The slot that backs a page of the swap cache.
    pub fn swap_slot_of(&self, folio: Folio, address: PhysAddr) -> Option<SwapSlot> {
        // Where there is a `folio.swap`, it shares this word.
        let first = self.get(folio.head, "folio.private")?;
        let entry = first.checked_add((address - folio.start) / PAGE_SIZE)?;
        Some(SwapSlot::from_entry(entry))
    }

    /// The start of the folio in the swap cache that has a slot's contents.
    fn swap_cache_folio(&self, slot: SwapSlot) -> Option<PhysAddr> {
        let start_of =
            |entry: u64| self.page_start(kernel_pointer(entry).filter(|_| entry & 3 == 0)?);
        if let Some(spaces) = self.kernel.optional_address("swapper_spaces") {
            let spaces = self.follow(spaces + 8 * u64::from(slot.device))?;
            let space = self.element(spaces, "address_space", slot.slot / SLOTS_PER_SPACE)?;
            let pages = self.member(space, "address_space.i_pages")?;
            // A kernel uses one of these indices, and leaves the other empty.
            let mut indices = [slot.slot % SLOTS_PER_SPACE, slot.slot].into_iter();
            return indices.find_map(|index| start_of(self.xarray_load(pages, index)?));
        }
        match self.swap_table_entry(slot)? {
            entry if self.kernel.has_field("swap_info_struct.swap_map") => start_of(entry),
            entry if entry & 3 == FRAME_MARK => Some(PhysAddr(
                ((entry & FRAME_BITS) >> 2).checked_mul(PAGE_SIZE)?,
            )),
            _ => None,
        }
    }

    /// The page of the swap cache that has a slot's contents.
    pub fn swap_cache_page(&self, slot: SwapSlot) -> Option<PhysAddr> {
        let folio = self.folio(self.swap_cache_folio(slot)?)?;
        let index = slot
            .slot
            .checked_sub(self.swap_slot_of(folio, folio.start)?.slot)?;
        (index < folio.size / PAGE_SIZE).then(|| folio.start + index * PAGE_SIZE)
    }

    /// The swapped-out pages of tmpfs files, each with its inode and its offset in the file.
    pub fn swapped_tmpfs_pages(&self) -> Option<Vec<(SwapSlot, (VirtAddr, u64))>> {
        let head = self.kernel.address_of("shmem_swaplist")?;
        let mut pages = Vec::new();
        for file in self.list(head, "shmem_inode_info.swaplist")? {
            let inode = self.member(file, "shmem_inode_info.vfs_inode")?;
            for (index, entry) in self.xarray_values(self.member(inode, "inode.i_data.i_pages")?)? {
                pages.push((
                    SwapSlot::from_entry(entry),
                    (inode, index.checked_mul(PAGE_SIZE)?),
                ));
            }
        }
        Some(pages)
    }
}

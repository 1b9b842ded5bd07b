//! Finds the bytes that a process would see at an address, whether or not they are in RAM.

use std::ops::Range;

use super::Debuggee;
use crate::linux::fs::Filesystem;
use crate::linux::swap::SwapSlot;
use crate::linux::vma::Mm;
use crate::machine::PAGE_SIZE;
use crate::paging::Entry;
use crate::{PhysAddr, VirtAddr};

/// An aligned piece of this size has one origin. It is ext4's smallest block.
pub const PIECE_BYTES: u64 = 1024;
/// No guest has this many pages in RAM and swap.
const MAX_PAGES: usize = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Ram(PhysAddr),
    /// These two are offsets in a disk.
    Swap(u64),
    RootDisk(u64),
    /// The memory has never been touched.
    Zeros,
}

impl Debuggee<'_> {
    /// Returns a function that finds the byte at an address of the kernel or of the process `pid`.
    pub fn locator(&self, pid: u32) -> impl Fn(u64) -> Option<Origin> {
        let mm = self.mm(pid);
        move |address| match VirtAddr(address) {
            address if address.is_kernel() => self.guest.physical(address).map(Origin::Ram),
            address => self.in_process(mm.as_ref()?, address),
        }
    }

    /// The addresses at which a process has a page in RAM or in swap, in order.
    pub fn populated(&self, pid: u32) -> Option<Vec<Range<u64>>> {
        let mut pages = Vec::new();
        self.mm(pid)?.space.visit_user_pages(|start, entry| {
            pages.push(match entry {
                Entry::Page { size, .. } => start.0..start.0 + size,
                _ => start.0..start.0 + PAGE_SIZE,
            });
            (pages.len() < MAX_PAGES).then_some(())
        })?;
        pages.sort_by_key(|it| it.start);
        Some(pages)
    }

    fn in_process(&self, mm: &Mm, address: VirtAddr) -> Option<Origin> {
        match mm.space.look_up(address) {
            Ok(Entry::Swapped { device, slot }) => self.in_swap(SwapSlot { device, slot }, address),
            Ok(_) => mm.space.translate(address).map(Origin::Ram),
            Err(_) => {
                let vma = mm.vma_at(address)?;
                match vma.file {
                    Some(file) => self.in_file(file, vma.offset_of(address), address),
                    None if mm.user_address("mm_struct.context.vdso") == Some(vma.extent.start) => {
                        let image = mm.user_address("mm_struct.context.vdso_image")?;
                        let start = self.guest.pointer(image, "vdso_image.data")?;
                        (self.guest.physical(start + (address - vma.extent.start))).map(Origin::Ram)
                    }
                    None => Some(Origin::Zeros),
                }
            }
        }
    }

    fn in_swap(&self, slot: SwapSlot, address: VirtAddr) -> Option<Origin> {
        if let Some(page) = self.guest.swap_cache_page(slot) {
            return Some(Origin::Ram(page + address.page_offset()));
        }
        (self.guest.swap_disk()? == slot.device).then_some(())?;
        let start = slot.slot.checked_mul(PAGE_SIZE)?;
        Some(Origin::Swap(start + address.page_offset()))
    }

    fn in_file(&self, file: VirtAddr, offset: u64, address: VirtAddr) -> Option<Origin> {
        let (guest, inode) = (&self.guest, self.guest.file_inode(file)?);
        if let Some(cached) = guest.cached_byte(inode, offset) {
            return Some(Origin::Ram(cached));
        }
        match guest.filesystem(inode)? {
            Filesystem::Root => Some(match self.files.locate(inode, offset)? {
                Some(position) => Origin::RootDisk(position),
                None => Origin::Zeros,
            }),
            Filesystem::Tmpfs => {
                let pages = guest.member(inode, "inode.i_data.i_pages")?;
                // An odd entry is a number, and here that is a place in swap.
                match guest.xarray_load(pages, offset / PAGE_SIZE)? {
                    entry if entry & 1 == 1 => {
                        self.in_swap(SwapSlot::from_entry(entry >> 1), address)
                    }
                    _ => Some(Origin::Zeros),
                }
            }
            Filesystem::BlockDevice | Filesystem::Other => None,
        }
    }
}

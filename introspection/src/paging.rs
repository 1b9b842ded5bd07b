//! Walks x86-64 page tables, with four or five levels.

use rustc_hash::FxHashSet;

use crate::bytes::Bytes;
use crate::machine::PAGE_SIZE;
use crate::{PhysAddr, PhysicalMemory, VirtAddr};

const PRESENT: u64 = 1;
const HUGE: u64 = 1 << 7;
/// Linux sets this bit for a page that is resident but `PROT_NONE`, and inverts its frame number.
const NO_ACCESS: u64 = 1 << 8;
const FRAME: u64 = 0x000f_ffff_ffff_f000;
const ENTRIES: u64 = 512;

/// The sizes of page that an entry can map.
pub(crate) const PAGE_SIZES: [u64; 3] = [span(1), span(2), span(3)];

const fn span(level: u32) -> u64 {
    PAGE_SIZE << (9 * (level - 1))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    Table(PhysAddr),
    Page { start: PhysAddr, size: u64 },
    Swapped { device: u8, slot: u64 },
}

impl Entry {
    fn decode(bits: u64, level: u32) -> Option<Self> {
        let is_leaf = level == 1 || (level <= 3 && bits & HUGE != 0);
        let size = span(level);
        let page = |bits: u64| {
            let start = PhysAddr(bits & FRAME & !(size - 1));
            Some(Self::Page { start, size })
        };
        match (bits & PRESENT != 0, is_leaf) {
            (true, true) => page(bits),
            (true, false) => Some(Self::Table(PhysAddr(bits & FRAME))),
            (false, true) if bits & NO_ACCESS != 0 => page(!bits),
            // This follows __swp_type and __swp_offset in asm/pgtable_64.h.
            (false, true) if level == 1 && bits != 0 => Some(Self::Swapped {
                device: (bits >> 59) as u8,
                slot: !bits << 5 >> 14,
            }),
            (false, _) => None,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct AddressSpace<'a> {
    pub memory: &'a dyn PhysicalMemory,
    pub root: PhysAddr,
    pub levels: u32,
    /// This is 4 in a 32-bit process, and otherwise 8.
    pub pointer_size: u64,
    /// A page that has been looked up already, and what that gave.
    pub known_page: Option<(VirtAddr, Result<Entry, u64>)>,
}

impl AddressSpace<'_> {
    pub fn translate(&self, address: VirtAddr) -> Option<PhysAddr> {
        match self.look_up(address) {
            Ok(Entry::Page { start, size }) => Some(start + (address.0 & (size - 1))),
            _ => None,
        }
    }

    /// Finds the page or the swap entry at an address. If there is none, the error is the size of
    /// the aligned hole around the address.
    pub fn look_up(&self, address: VirtAddr) -> Result<Entry, u64> {
        match self.known_page {
            Some((page, found)) if page == address.page() => found,
            _ => self.walk_tables(address),
        }
    }

    /// Gives the same space, in which reads from the page of `address` are quicker.
    pub fn near(self, address: VirtAddr) -> Self {
        Self {
            known_page: Some((address.page(), self.look_up(address))),
            ..self
        }
    }

    fn walk_tables(&self, address: VirtAddr) -> Result<Entry, u64> {
        let sign = address.0.cast_signed() >> (span(self.levels + 1).ilog2() - 1);
        if sign != 0 && sign != -1 {
            return Err(span(self.levels + 1) / 2);
        }
        let mut table = self.root;
        for level in (1..=self.levels).rev() {
            let index = (address.0 >> span(level).ilog2()) % ENTRIES;
            let bits = self.memory.word(table + index * 8).ok_or(span(level))?;
            match Entry::decode(bits, level).ok_or(span(level))? {
                Entry::Table(next) => table = next,
                leaf => return Ok(leaf),
            }
        }
        Err(PAGE_SIZE)
    }

    pub fn read(&self, address: VirtAddr, buffer: &mut [u8]) -> Option<()> {
        read_pages(self.memory, |page| self.translate(page), address, buffer)
    }

    pub fn word(&self, address: VirtAddr) -> Option<u64> {
        read_word(self.memory, |page| self.translate(page), address)
    }

    pub fn array<const N: usize>(&self, address: VirtAddr) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    /// Like [`Self::array`] for anonymous memory, which is zero until it is first touched.
    pub fn array_or_zeros<const N: usize>(&self, address: VirtAddr) -> Option<[u8; N]> {
        self.array(address)
            .or_else(|| self.look_up(address).is_err().then_some([0; N]))
    }

    pub fn is_swapped(&self, address: VirtAddr) -> bool {
        matches!(self.look_up(address), Ok(Entry::Swapped { .. }))
    }

    pub fn u32(&self, address: VirtAddr) -> Option<u32> {
        self.array(address).map(u32::from_le_bytes)
    }

    /// Reads a word of the process's own size.
    pub fn pointer(&self, address: VirtAddr) -> Option<u64> {
        match self.pointer_size {
            4 => self.u32(address).map(u64::from),
            _ => self.word(address),
        }
    }

    /// Visits each page and swap entry in user space, until `visit` returns `None`. No table is
    /// entered twice, so the walk ends even if the tables form a loop.
    pub fn visit_user_pages(
        &self,
        mut visit: impl FnMut(VirtAddr, Entry) -> Option<()>,
    ) -> Option<()> {
        let mut seen = FxHashSet::default();
        let mut pending = vec![(self.root, self.levels, VirtAddr(0))];
        let mut table = [0; PAGE_SIZE as usize];
        while let Some((address, level, base)) = pending.pop() {
            if !seen.insert(address) || !self.memory.read(address, &mut table) {
                continue;
            }
            let is_root = level == self.levels;
            for index in 0..if is_root { ENTRIES / 2 } else { ENTRIES } {
                let start = base + index * span(level);
                match Entry::decode(table.u64_at(index as usize * 8)?, level) {
                    Some(Entry::Table(next)) => pending.push((next, level - 1, start)),
                    Some(entry) => visit(start, entry)?,
                    None => {}
                }
            }
        }
        Some(())
    }
}

/// Like [`read_pages`], for one word.
pub(crate) fn read_word(
    memory: &dyn PhysicalMemory,
    mut translate: impl FnMut(VirtAddr) -> Option<PhysAddr>,
    address: VirtAddr,
) -> Option<u64> {
    let mut bytes = [0; 8];
    match address.page_offset() <= PAGE_SIZE - 8 {
        true => memory.word(translate(address)?),
        false => {
            read_pages(memory, translate, address, &mut bytes).map(|()| u64::from_le_bytes(bytes))
        }
    }
}

/// Reads virtual memory, translating each page on the way.
pub(crate) fn read_pages(
    memory: &dyn PhysicalMemory,
    mut translate: impl FnMut(VirtAddr) -> Option<PhysAddr>,
    mut address: VirtAddr,
    mut buffer: &mut [u8],
) -> Option<()> {
    while !buffer.is_empty() {
        let length = buffer
            .len()
            .min((PAGE_SIZE - address.page_offset()) as usize);
        let part = buffer.split_off_mut(..length)?;
        memory.read(translate(address)?, part).then_some(())?;
        address = address + length as u64;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::PageTables;

    const USER: u64 = 0x7f12_4000_0000;
    const KERNEL: u64 = 0xffff_8880_0000_0000;
    const NO_EXECUTE: u64 = 1 << 63;

    fn translate(tables: &PageTables, address: u64) -> Option<u64> {
        Some(tables.space().translate(VirtAddr(address))?.0)
    }

    fn user_pages(tables: &PageTables) -> Vec<(u64, Entry)> {
        let mut pages = Vec::new();
        tables.space().visit_user_pages(|address, entry| {
            pages.push((address.0, entry));
            Some(())
        });
        pages
    }

    #[test]
    fn pages_of_each_size_translate_with_four_or_five_levels() {
        for levels in [4, 5] {
            for (level, size) in [(1, 4 << 10), (2, 2 << 20), (3, 1 << 30)] {
                let mut tables = PageTables::new(levels);
                let huge = if level > 1 { HUGE } else { 0 };
                tables.set_entry(USER, level, 0x8000_0000 | huge | PRESENT | NO_EXECUTE);
                let last = size - 1;
                assert_eq!(translate(&tables, USER + last), Some(0x8000_0000 + last));
                assert_eq!(translate(&tables, USER + size), None);
            }
        }
    }

    #[test]
    fn a_non_canonical_address_does_not_alias_a_mapped_one() {
        let mut tables = PageTables::new(4);
        tables.set_entry(KERNEL, 1, 0x5000 | PRESENT);
        assert_eq!(translate(&tables, KERNEL), Some(0x5000));
        assert_eq!(translate(&tables, KERNEL & ((1 << 48) - 1)), None);
    }

    #[test]
    fn a_prot_none_page_is_found_by_its_inverted_frame_number() {
        let mut tables = PageTables::new(4);
        tables.set_entry(USER, 1, !0x5000 & FRAME | NO_ACCESS);
        assert_eq!(translate(&tables, USER + 7), Some(0x5007));
    }

    #[test]
    fn a_swapped_page_has_a_slot_and_no_physical_address() {
        let mut tables = PageTables::new(4);
        let (device, slot) = (3, 77_u64);
        // This is Linux's __swp_entry.
        tables.set_entry(USER, 1, !slot << 14 >> 5 | u64::from(device) << 59);
        assert_eq!(translate(&tables, USER), None);
        let swapped = Entry::Swapped { device, slot };
        assert_eq!(user_pages(&tables), [(USER, swapped)]);
    }

    #[test]
    fn a_read_follows_the_page_tables_across_a_page_boundary() {
        let mut tables = PageTables::new(4);
        // The higher page gets the lower frame.
        tables.set_word(USER + 4096, 0x1122_3344);
        tables.set_word(USER + 4088, 0x5566_7788 << 32);
        assert_eq!(tables.word(USER + 4092), 0x1122_3344_5566_7788);
        assert_eq!(tables.space().word(VirtAddr(USER + 8188)), None);
    }

    #[test]
    fn a_visit_skips_the_kernel_and_tables_that_loop_or_lie_outside_ram() {
        let mut tables = PageTables::new(4);
        tables.set_entry(USER, 1, 0x5000 | PRESENT);
        tables.set_entry(KERNEL, 1, 0x6000 | PRESENT);
        for index in 0..200 {
            tables.set_entry(index << 39, 4, PRESENT);
        }
        tables.set_entry(200 << 39, 4, 1 << 40 | PRESENT);
        let (start, size) = (PhysAddr(0x5000), PAGE_SIZE);
        assert_eq!(user_pages(&tables), [(USER, Entry::Page { start, size })]);
        assert_eq!(translate(&tables, 200 << 39), None);
    }
}

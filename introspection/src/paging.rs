//! x86-64 page tables.

use rustc_hash::FxHashSet;

use crate::bytes::Bytes;
use crate::machine::PAGE_SIZE;
use crate::{PhysAddr, PhysicalMemory, VirtAddr};

const PRESENT: u64 = 1;
const HUGE: u64 = 1 << 7;
/// Linux's mark on a page that is resident but `PROT_NONE`. Its frame number is stored inverted.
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
            // __swp_type and __swp_offset in asm/pgtable_64.h.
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
}

impl AddressSpace<'_> {
    pub fn translate(&self, address: VirtAddr) -> Option<PhysAddr> {
        let sign = address.0.cast_signed() >> (span(self.levels + 1).ilog2() - 1);
        if sign != 0 && sign != -1 {
            return None;
        }
        let mut table = self.root;
        for level in (1..=self.levels).rev() {
            let mut bits = [0; 8];
            let index = (address.0 >> span(level).ilog2()) % ENTRIES;
            self.memory
                .read(table + index * 8, &mut bits)
                .then_some(())?;
            match Entry::decode(u64::from_le_bytes(bits), level)? {
                Entry::Table(next) => table = next,
                Entry::Page { start, size } => return Some(start + (address.0 & (size - 1))),
                Entry::Swapped { .. } => return None,
            }
        }
        None
    }

    pub fn read(&self, address: VirtAddr, buffer: &mut [u8]) -> Option<()> {
        read_pages(self.memory, |page| self.translate(page), address, buffer)
    }

    pub fn word(&self, address: VirtAddr) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes)?;
        Some(u64::from_le_bytes(bytes))
    }

    /// Visits each page and swap entry of the user half. No table is entered twice.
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

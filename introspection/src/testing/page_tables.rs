//! An address space whose pages come into being as a test writes to them.

use crate::bytes::Bytes;
use crate::paging::AddressSpace;
use crate::{PhysAddr, VirtAddr};

const PRESENT: u64 = 1;

/// The top-level table is the first page of `ram`.
pub struct PageTables {
    pub ram: Vec<u8>,
    levels: u32,
}

impl PageTables {
    pub fn new(levels: u32) -> Self {
        let ram = vec![0; 4096];
        Self { ram, levels }
    }

    pub fn space(&self) -> AddressSpace<'_> {
        AddressSpace {
            memory: &self.ram,
            root: PhysAddr(0),
            levels: self.levels,
            pointer_size: 8,
            known_page: None,
        }
    }

    fn put(&mut self, physical: usize, word: u64) {
        self.ram[physical..][..8].copy_from_slice(&word.to_le_bytes());
    }

    /// Where the entry for `address` lies in the table of this level. Level 1 maps 4 KiB pages.
    fn entry(&mut self, address: u64, level: u32) -> usize {
        let table = match level == self.levels {
            true => 0,
            false => self.page_below(address, level + 1),
        };
        table + 8 * (address >> (3 + 9 * level) & 511) as usize
    }

    fn page_below(&mut self, address: u64, level: u32) -> usize {
        let entry = self.entry(address, level);
        if self.ram.u64_at(entry) == Some(0) {
            self.put(entry, self.ram.len() as u64 | PRESENT);
            self.ram.resize(self.ram.len() + 4096, 0);
        }
        self.ram.u64_at(entry).unwrap() as usize & !4095
    }

    pub fn set_entry(&mut self, address: u64, level: u32, bits: u64) {
        let entry = self.entry(address, level);
        self.put(entry, bits);
    }

    pub fn set_word(&mut self, address: u64, word: u64) {
        let page = self.page_below(address, 1);
        self.put(page + address as usize % 4096, word);
    }

    pub fn word(&self, address: u64) -> u64 {
        self.space().word(VirtAddr(address)).unwrap()
    }
}

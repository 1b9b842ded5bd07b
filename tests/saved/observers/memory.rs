//! A saved machine's RAM, with the tags and the changes of one test laid over it.

use std::collections::HashMap;

use linger_introspection::{PhysAddr, PhysicalMemory};
use linger_journal::TaggedMemory;

const PAGE: usize = 4096;
static CLEAN: [u8; PAGE] = [0; PAGE];

pub struct Memory {
    ram: &'static [u8],
    changed_pages: HashMap<PhysAddr, Vec<u8>>,
    tagged_pages: HashMap<PhysAddr, Vec<u8>>,
}

impl Memory {
    pub fn over(ram: &'static [u8]) -> Self {
        Self {
            ram,
            changed_pages: HashMap::new(),
            tagged_pages: HashMap::new(),
        }
    }

    pub fn set_byte(&mut self, at: PhysAddr, byte: u8) {
        let saved = || self.ram[at.page().0 as usize..][..PAGE].to_vec();
        self.changed_pages.entry(at.page()).or_insert_with(saved)[at.page_offset() as usize] = byte;
    }

    /// The bytes must lie within one page.
    pub fn set_tags(&mut self, start: PhysAddr, tags: &[u8]) {
        let page = (self.tagged_pages.entry(start.page())).or_insert_with(|| CLEAN.to_vec());
        page[start.page_offset() as usize..][..tags.len()].copy_from_slice(tags);
    }
}

impl PhysicalMemory for Memory {
    fn read(&self, address: PhysAddr, buffer: &mut [u8]) -> bool {
        match self.changed_pages.get(&address.page()) {
            Some(page) => page.read(PhysAddr(address.page_offset()), buffer),
            None => self.ram.read(address, buffer),
        }
    }
}

impl TaggedMemory for Memory {
    fn tags_at(&self, start: PhysAddr, size: usize) -> Option<&[u8]> {
        self.ram.get(start.0 as usize)?;
        let page = self.tagged_pages.get(&start.page());
        Some(&page.map_or(&CLEAN[..], Vec::as_slice)[start.page_offset() as usize..][..size])
    }
}

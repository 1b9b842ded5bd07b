//! Reads a process's memory for the frames of a script.

use std::cell::{Cell, RefCell};

use crate::VirtAddr;
use crate::bytes::Bytes;
use crate::linux::vma::Mm;
use crate::machine::PAGE_SIZE;
use crate::writers::Files;

/// A longer name is cut off here.
pub const LONGEST_NAME: u64 = 512;

pub struct Reader<'a> {
    pub mm: Mm<'a>,
    files: Files<'a>,
    /// The words that were read through [`Self::link`], each with its address.
    pub links: RefCell<Vec<(VirtAddr, u64)>>,
    /// Whether a frame came from a register, so that those words cannot tell when it changes.
    pub has_used_register: Cell<bool>,
}

impl<'a> Reader<'a> {
    pub fn new(mm: Mm<'a>, files: Files<'a>) -> Self {
        let (links, has_used_register) = Default::default();
        Self {
            mm,
            files,
            links,
            has_used_register,
        }
    }

    /// Reads a word that changes when the script moves on. A stack is taken again once one has.
    pub fn link(&self, address: VirtAddr) -> Option<VirtAddr> {
        let word = self.mm.space.word(address)?;
        self.links.borrow_mut().push((address, word));
        Some(VirtAddr(word))
    }

    /// Names often lie in a mapped file, on pages that the process has never touched.
    fn read(&self, mut address: VirtAddr, mut buffer: &mut [u8]) -> Option<()> {
        while !buffer.is_empty() {
            let size = buffer
                .len()
                .min((PAGE_SIZE - address.page_offset()) as usize);
            let part = buffer.split_off_mut(..size)?;
            self.mm.space.read(address, part).or_else(|| {
                let vma = self.mm.vma_at(address)?;
                let inode = self.files.guest.file_inode(vma.file?)?;
                self.files.read_part(inode, vma.offset_of(address), part)
            })?;
            address = address + size as u64;
        }
        Some(())
    }

    pub fn array<const N: usize>(&self, address: VirtAddr) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    pub fn pointer(&self, address: VirtAddr) -> Option<VirtAddr> {
        self.array(address)
            .map(|it| VirtAddr(u64::from_le_bytes(it)))
    }

    pub fn u32(&self, address: VirtAddr) -> Option<u32> {
        self.array(address).map(u32::from_le_bytes)
    }

    pub fn u16(&self, address: VirtAddr) -> Option<u16> {
        self.array(address).map(u16::from_le_bytes)
    }

    pub fn u8(&self, address: VirtAddr) -> Option<u8> {
        self.array(address).map(u8::from_le_bytes)
    }

    /// The caller must bound `length`.
    pub fn bytes(&self, address: VirtAddr, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    pub fn utf8(&self, address: VirtAddr, length: u64) -> Option<String> {
        let bytes = self.bytes(address, length.min(LONGEST_NAME))?;
        Some(String::from_utf8_lossy(bytes.until_nul()).into_owned())
    }

    pub fn c_string(&self, address: VirtAddr) -> Option<String> {
        let on_first_page = PAGE_SIZE - address.page_offset();
        self.utf8(address, LONGEST_NAME)
            .or_else(|| self.utf8(address, on_first_page))
    }

    /// Reads a string in which each character is a number of `width` bytes.
    pub fn characters(&self, address: VirtAddr, length: u64, width: u64) -> Option<String> {
        let bytes = self.bytes(address, length.min(LONGEST_NAME) * width)?;
        let number = |bytes: &[u8]| {
            bytes
                .iter()
                .rev()
                .fold(0, |all, &it| all << 8 | u32::from(it))
        };
        let characters = bytes
            .chunks(width as usize)
            .map(|it| char::from_u32(number(it)));
        Some(
            characters
                .map(|it| it.unwrap_or(char::REPLACEMENT_CHARACTER))
                .collect(),
        )
    }
}

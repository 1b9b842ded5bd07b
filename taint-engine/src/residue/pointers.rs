//! Recognises a byte that matches a character only because it is part of a tainted pointer.
//!
//! An address that is computed from one byte of the secret has that byte's tag, and a carry spreads
//! the tag to the top of the word. An allocator can hand such a tag on to thousands of pointers.
//! Some of their bytes then equal the character, and have its tag too. With the lowest byte first,
//! for the character `U` at position 4:
//!
//! ```text
//! bytes   30 14 f4 0e da 55 00 00
//! tags     4  4  4  4  4  4  4  4
//! ```
//!
//! The `55` is a `U`, but it is there whatever the secret is. Such a word keeps its taint and gets
//! a row, which is not readable.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::Area;
use crate::PAGE;

const WORD_BYTES: usize = 8;
/// An x86-64 address has this many bytes, and the rest repeat its top bit.
const ADDRESS_BYTES: usize = 6;
/// The upper half of user space holds programs, heaps, libraries and stacks.
const USER_ADDRESSES: Range<u64> = 1 << 46..1 << 47;
/// This leaves out the top of the kernel's half, which a negative number could be mistaken for.
const KERNEL_ADDRESSES: Range<u64> = 0xffff_8000_0000_0000..0xffff_ff00_0000_0000;
/// A character that is shifted, repeated or packed with a flag has fewer different non-zero bytes.
const MIN_VARIETY: usize = 4;
/// A pointer's lowest byte can be a real character, as in `&table[c]` or after `mov al, [c]`. It is
/// put down to chance only if the page's pointers with that tag have this many lowest bytes.
const MIN_LOWEST_BYTES: usize = 4;

pub struct Pointers<'a> {
    area: &'a Area<'a>,
    /// The address of the page that was last surveyed, and for each tag in it, the lowest bytes of
    /// the pointers that have that tag there.
    surveyed: Option<(u64, BTreeMap<u8, BTreeSet<u8>>)>,
}

impl<'a> Pointers<'a> {
    pub fn new(area: &'a Area<'a>) -> Self {
        let surveyed = None;
        Self { area, surveyed }
    }

    /// Returns true if the bytes at `span`, which carry `tag`, are merely a part of a pointer.
    pub fn explain(&mut self, span: &Range<usize>, tag: u8) -> bool {
        let offset = self.area.address_of(span.start) as usize % WORD_BYTES;
        let Some(word) = span.start.checked_sub(offset) else {
            return false;
        };
        offset + span.len() <= WORD_BYTES
            && self.is_pointer(word)
            && self.area.tags[span.clone()].iter().all(|&it| it == tag)
            && (offset > 0 || self.count_lowest_bytes(word) >= MIN_LOWEST_BYTES)
    }

    /// Returns true if the word at `at` looks like an address, and has the tags that an addition
    /// leaves: each byte has all the tags of the one below it.
    fn is_pointer(&self, at: usize) -> bool {
        let Some(&bytes) = self.area.bytes[at..].first_chunk::<WORD_BYTES>() else {
            return false;
        };
        let (value, tags) = (
            u64::from_le_bytes(bytes),
            &self.area.tags[at..][..WORD_BYTES],
        );
        let is_new = |&index: &usize| bytes[index] != 0 && !bytes[..index].contains(&bytes[index]);
        (USER_ADDRESSES.contains(&value) || KERNEL_ADDRESSES.contains(&value))
            && (0..ADDRESS_BYTES).filter(is_new).count() >= MIN_VARIETY
            && tags.windows(2).all(|pair| pair[0] & pair[1] == pair[0])
    }

    /// Counts the different lowest bytes of the pointers that share a page and a tag with `word`.
    fn count_lowest_bytes(&mut self, word: usize) -> usize {
        let Area { bytes, tags, .. } = *self.area;
        let address = self.area.address_of(word);
        let page = address - address % PAGE as u64;
        if self.surveyed.as_ref().is_none_or(|(it, _)| *it != page) {
            let before = ((address - page) as usize).min(word - word % WORD_BYTES);
            let end = bytes.len().min(word + PAGE - (address - page) as usize);
            let mut lowest = BTreeMap::<u8, BTreeSet<u8>>::new();
            let words = (word - before..end).step_by(WORD_BYTES);
            for at in words.filter(|&at| self.is_pointer(at)) {
                lowest.entry(tags[at]).or_default().insert(bytes[at]);
            }
            self.surveyed = Some((page, lowest));
        }
        let lowest = self
            .surveyed
            .as_ref()
            .and_then(|(_, it)| it.get(&tags[word]));
        lowest.map_or(0, BTreeSet::len)
    }
}

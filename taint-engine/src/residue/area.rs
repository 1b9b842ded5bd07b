//! The input to residue analysis: a range of bytes with their tags.

use std::ops::Range;

use linger_records::Place;

use super::Pages;
use crate::offset::{self, Offset};
use crate::tag::{CODE_COUNT, union};

/// Gives the offset in a long secret of the tainted byte at an address.
pub type OffsetAt<'a> = &'a dyn Fn(u64) -> Offset;

/// A contiguous range of one place, such as RAM, a register or a disk.
#[derive(Clone, Copy)]
pub struct Area<'a> {
    pub place: Place,
    /// The address of the first byte.
    pub address: u64,
    pub bytes: &'a [u8],
    /// The tag of each byte.
    pub tags: &'a [u8],
    /// This tells apart the positions of a long secret that share a tag. Without it, such a secret's
    /// bytes are recognised only by their content.
    pub offsets: Option<OffsetAt<'a>>,
    /// Address ranges that are declared public. They are never tainted, so an untainted copy there
    /// is not a tracking failure.
    pub public: &'a [Range<u64>],
    /// The result is the same with and without this. An examiner must get it from only one machine.
    pub pages: Option<Pages<'a>>,
}

impl<'a> Area<'a> {
    /// Bytes of RAM with no offsets, of which none is declared public.
    pub fn of_ram(address: u64, bytes: &'a [u8], tags: &'a [u8]) -> Self {
        Self {
            place: Place::Ram,
            address,
            bytes,
            tags,
            offsets: None,
            public: &[],
            pages: None,
        }
    }

    pub(super) fn part(&self, span: Range<usize>) -> Self {
        Self {
            address: self.address_of(span.start),
            bytes: &self.bytes[span.clone()],
            tags: &self.tags[span],
            ..*self
        }
    }

    pub(super) fn address_of(&self, offset: usize) -> u64 {
        self.address + offset as u64
    }

    /// Returns the union of the tags in `span`.
    pub(super) fn tag_of(&self, span: Range<usize>) -> u8 {
        union(&self.tags[span])
    }

    /// Returns what is known of the offset in a long secret of the byte at `at`.
    pub(super) fn offset_in_secret(&self, at: usize) -> Offset {
        let offset = self.offsets.map(|offset_at| offset_at(self.address_of(at)));
        offset.unwrap_or_default().for_tag(self.tags[at])
    }

    /// Tells whether the bytes in `span` come from `position` of a long secret, and not from another
    /// position with the same tag. Returns `None` if that is not known.
    pub(super) fn comes_from(&self, mut span: Range<usize>, position: usize) -> Option<bool> {
        let near = span.find_map(|at| self.offset_in_secret(at).likely())?;
        Some(offset::nearest(position % CODE_COUNT, near) == position)
    }

    pub(super) fn touches_public(&self, span: &Range<usize>) -> bool {
        let (start, end) = (self.address_of(span.start), self.address_of(span.end));
        self.public
            .iter()
            .any(|public| public.start < end && start < public.end)
    }

    /// Yields each maximal run of tainted bytes, in order.
    pub(super) fn tainted_stretches(&self) -> impl Iterator<Item = Range<usize>> {
        let mut at = 0;
        std::iter::from_fn(move || {
            let start = self.next_tainted(at)?;
            at = memchr::memchr(0, &self.tags[start..]).map_or(self.tags.len(), |it| start + it);
            Some(start..at)
        })
    }

    fn next_tainted(&self, from: usize) -> Option<usize> {
        let tags = &self.tags[from..];
        let within = match self.pages {
            None => first_tainted(tags),
            Some(pages) => (pages.cut(self.address_of(from), tags.len()))
                .filter(|&(_, page)| pages.taint[page] != 0)
                .find_map(|(part, _)| Some(part.start + first_tainted(&tags[part])?)),
        };
        Some(from + within?)
    }
}

fn first_tainted(tags: &[u8]) -> Option<usize> {
    // Clean memory is skipped a block at a time, which compiles to a few vector instructions.
    const BLOCK: usize = 128;
    let blocks = tags.as_chunks::<BLOCK>().0;
    let skipped = BLOCK * blocks.iter().take_while(|block| union(*block) == 0).count();
    Some(skipped + tags[skipped..].iter().position(|&tag| tag != 0)?)
}

//! What the machine knows of its pages, which spares a snapshot from reading most of them.

use std::ops::Range;

use crate::PAGE;

#[derive(Clone, Copy)]
pub struct Pages<'a> {
    /// The address of the first page.
    pub address: u64,
    /// A page's number changes whenever its bytes may have. A page with version 0 holds only zeros.
    pub versions: &'a [u32],
    /// A page's byte is 0 only if it has no taint.
    pub taint: &'a [u8],
}

impl Pages<'_> {
    /// Cuts `length` bytes at `address` where pages end. Gives each part's offsets, and its page's index.
    pub(super) fn cut(
        self,
        address: u64,
        length: usize,
    ) -> impl Iterator<Item = (Range<usize>, usize)> {
        let lead = (address - self.address) as usize;
        (lead / PAGE..(lead + length).div_ceil(PAGE)).map(move |index| {
            let edge = |index: usize| (index * PAGE).saturating_sub(lead).min(length);
            (edge(index)..edge(index + 1), index)
        })
    }
}

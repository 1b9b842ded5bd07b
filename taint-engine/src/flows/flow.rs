//! One flow in the log, and the rule for when a later write continues it.

use std::ops::Range;

use linger_records::FlowId;

use super::Location;
use crate::offset::{Offset, OffsetSet};
use crate::tag::{self, CODE_COUNT, Meaning};

/// Writes that are further apart in time than this are not merged.
const MERGE_NS: u64 = 20_000;
/// Writes can be merged across a gap of this size, such as the untainted zeros in wide characters.
const MERGE_GAP_BYTES: u64 = 7;

/// Identifies what made an access: a device, or an instruction together with its task and call
/// stack. The caller assigns the numbers, counting up from zero.
pub type Author = u32;

/// The author and the guest time of an access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Act {
    pub author: Author,
    pub ns: u64,
}

/// One flow. `T` is what the caller records about the destination page, such as its owner.
#[derive(Clone, Debug)]
pub struct LoggedFlow<T> {
    pub parent: Option<FlowId>,
    pub author: Author,
    pub start: Location,
    pub length: u64,
    /// A bitmap of the codes of the written tags.
    pub(super) codes: u128,
    /// The exact offsets of the unmixed bytes. This is `None` if the secret is short.
    offsets: Option<Box<OffsetSet>>,
    /// True if the offset of some unmixed byte is not known.
    pub has_unknown_positions: bool,
    pub is_mixed: bool,
    pub written_ns: u64,
    pub last_written_ns: u64,
    /// The time at which the last of the flow's bytes was overwritten.
    pub overwritten_ns: Option<u64>,
    /// True if the flow represents many separate writes by its author.
    pub is_folded: bool,
    /// This is `None` for a flow made after the log was full, which is not tied to one page.
    pub note: Option<T>,
    /// The number of bytes whose last writer is still this flow. A page's sample counts as one.
    pub(super) live_bytes: usize,
}

impl<T> LoggedFlow<T> {
    pub(super) fn new(act: Act, start: Location, tags: &[u8], parent: Option<FlowId>) -> Self {
        let is_mixed = !tags.iter().any(|&tag| tag::is_single(tag));
        Self {
            parent,
            author: act.author,
            start,
            length: tags.len() as u64,
            codes: if is_mixed { 0 } else { codes(tags) },
            offsets: None,
            has_unknown_positions: false,
            is_mixed,
            written_ns: act.ns,
            last_written_ns: act.ns,
            overwritten_ns: None,
            is_folded: false,
            note: None,
            live_bytes: tags.len(),
        }
    }

    /// Returns the positions of the secret that the flow's unmixed bytes are known to come from.
    pub fn positions(&self) -> Vec<Range<u32>> {
        match &self.offsets {
            Some(offsets) => offsets.ranges(),
            None => {
                let codes = (0..CODE_COUNT).filter(|code| self.codes >> code & 1 == 1);
                OffsetSet::from_iter(codes).ranges()
            }
        }
    }

    /// Notes the offsets of bytes of a long secret that an unmixed flow has written.
    pub(super) fn add_offsets(&mut self, offsets: impl Iterator<Item = Offset>) {
        let known = self.offsets.get_or_insert_default();
        for offset in offsets {
            match offset.exact() {
                Some(position) => known.insert(position),
                None => self.has_unknown_positions = true,
            }
        }
    }

    pub(super) fn could_have_written(&self, tag: u8) -> bool {
        match tag {
            0 => false,
            _ if tag::is_single(tag) => self.codes & codes(&[tag]) != 0,
            _ => self.is_mixed,
        }
    }

    /// Records that `bytes` of the flow's bytes were overwritten at `ns`.
    pub(super) fn lose(&mut self, bytes: usize, ns: u64) {
        self.live_bytes -= bytes;
        if self.live_bytes == 0 {
            self.overwritten_ns = Some(ns.max(self.last_written_ns));
        }
    }

    /// Returns true if `next`, which has the same author, can be merged into this flow.
    pub(super) fn is_continued_by(&self, next: &Self) -> bool {
        let gap = |a: &Self, b: &Self| b.start.address.wrapping_sub(a.start.address + a.length);
        (self.parent, self.is_mixed) == (next.parent, next.is_mixed)
            && self.start.page() == next.start.page()
            && self.live_bytes > 0
            && next.written_ns.saturating_sub(self.last_written_ns) <= MERGE_NS
            && gap(self, next).min(gap(next, self)) <= MERGE_GAP_BYTES
    }

    /// Extends this flow to include `next`.
    pub(super) fn absorb(&mut self, next: &Self) {
        if self.start.page() == next.start.page() {
            let end = (self.start.address + self.length).max(next.start.address + next.length);
            self.start.address = self.start.address.min(next.start.address);
            self.length = end - self.start.address;
        }
        self.codes |= next.codes;
        self.last_written_ns = next.written_ns;
        self.live_bytes += next.live_bytes;
        self.overwritten_ns = None;
    }
}

fn codes(tags: &[u8]) -> u128 {
    tags.iter().fold(0, |all, &tag| match tag::meaning(tag) {
        Meaning::Position(code) => all | 1 << code,
        _ => all,
    })
}

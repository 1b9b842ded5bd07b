//! The copy that is made of memory as it is given back.

use std::ops::Range;

use linger_introspection::{ContextId, PhysAddr, VirtAddr};
use linger_records::{FlowId, Holder, Owner, ReleaseKind};
use linger_taint_engine::offset::Offset;

/// Memory that has been given back, as it was when the freeing call began.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FreedMemory {
    pub kind: ReleaseKind,
    pub guest_ns: u64,
    pub freed_by: ContextId,
    /// What the call itself shows of who held the memory until then.
    pub holder: Holder,
    /// The parts that may hold a secret, in the order in which they were given back.
    pub parts: Vec<FreedPart>,
}

/// Freed bytes that lie within one page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FreedPart {
    pub vaddr: VirtAddr,
    pub physical: PhysAddr,
    /// A byte that has been given back before, or that is still in use, is zero here and in `tags`.
    pub bytes: Vec<u8>,
    pub tags: Vec<u8>,
    /// Each byte's offset in a long secret. This is empty if the secret is short, or no byte is tainted.
    pub offsets: Vec<Offset>,
    /// The flow that wrote each range of offsets, in ascending order.
    pub writers: Vec<(Range<usize>, FlowId)>,
    /// Whose the page was, by its `struct page`. This is read only when the page itself is freed.
    pub page_owner: Option<Owner>,
    /// Whether another process has the page too.
    pub(crate) is_shared: bool,
    /// Whether the page is a private copy of a file's page, and no other process keeps it.
    pub(crate) is_file_copy: bool,
}

impl FreedMemory {
    pub fn is_file_copy(&self) -> bool {
        self.parts.iter().any(|part| part.is_file_copy)
    }

    /// Separates the private copies of files' pages from the other memory, since checks treat them
    /// differently. Neither result is empty.
    pub(crate) fn split(mut self) -> impl Iterator<Item = Self> {
        let copies = Self {
            parts: Vec::from_iter(self.parts.extract_if(.., |part| part.is_file_copy)),
            holder: self.holder.clone(),
            ..self
        };
        [copies, self].into_iter().filter(|it| !it.parts.is_empty())
    }
}

impl FreedPart {
    pub fn physical_range(&self) -> Range<u64> {
        self.physical.0..self.physical.0 + self.bytes.len() as u64
    }

    /// Gives the bytes of all these parts in a row, and their tags.
    pub fn joined(parts: &[Self]) -> (Vec<u8>, Vec<u8>) {
        let join = |field: fn(&Self) -> &[u8]| Vec::from_iter(parts.iter().map(field)).concat();
        (join(|part| &part.bytes), join(|part| &part.tags))
    }

    /// Leaves out the bytes that are at these physical addresses.
    pub(crate) fn leave_out(&mut self, range: &Range<u64>) {
        let Range { start, end } = self.physical_range();
        let offset = |address: u64| (address.clamp(start, end) - start) as usize;
        let offsets = offset(range.start)..offset(range.end);
        self.bytes[offsets.clone()].fill(0);
        self.tags[offsets].fill(0);
    }

    /// Drops the first `count` bytes.
    pub(crate) fn skip(&mut self, count: usize) {
        self.vaddr = self.vaddr + count as u64;
        self.physical = self.physical + count as u64;
        self.bytes.drain(..count);
        self.tags.drain(..count);
        self.offsets.drain(..count.min(self.offsets.len()));
        self.writers.retain_mut(|(run, _)| {
            *run = run.start.saturating_sub(count)..run.end.saturating_sub(count);
            run.end > 0
        });
    }

    /// The flows of which some byte has not been left out.
    pub(crate) fn flows(&self) -> impl Iterator<Item = FlowId> {
        let is_left = |run: &Range<usize>| self.tags[run.clone()].iter().any(|&tag| tag != 0);
        (self.writers.iter()).filter_map(move |(run, flow)| is_left(run).then_some(*flow))
    }
}

#[cfg(test)]
impl FreedPart {
    /// A part at the same virtual and physical address, all of which flow 0 has tainted.
    pub(crate) fn tainted(address: u64, bytes: &[u8]) -> Self {
        Self {
            vaddr: VirtAddr(address),
            physical: PhysAddr(address),
            bytes: bytes.to_vec(),
            tags: vec![1; bytes.len()],
            offsets: Vec::new(),
            writers: vec![(0..bytes.len(), 0)],
            page_owner: None,
            is_shared: false,
            is_file_copy: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flow_counts_only_while_some_of_its_bytes_are_left() {
        let mut part = FreedPart::tainted(100, b"abcdef");
        part.writers = vec![(0..2, 7), (2..4, 8), (4..6, 9)];
        part.skip(3);
        assert_eq!(
            (part.physical_range(), &*part.bytes),
            (103..106, &b"def"[..])
        );
        assert_eq!(Vec::from_iter(part.flows()), [8, 9]);
        part.leave_out(&(0..105));
        assert_eq!(part.bytes, b"\0\0f");
        assert_eq!(Vec::from_iter(part.flows()), [9]);
    }
}

//! The memory that is searched, and which parts of it are worth that.

use std::ops::Range;

/// Tainted stretches that are this close are searched as one, since limbs have clean zeros between
/// them. As many clean bytes on each side are searched with them.
const GAP_BYTES: usize = 8;

/// A range of memory, or a register.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
    pub tags: &'a [u8],
    /// The runs of tainted bytes, in order.
    pub stretches: &'a [Range<usize>],
}

/// Gives the tainted stretches with their surroundings, joined where those touch.
pub fn neighbourhoods(memory: Memory) -> impl Iterator<Item = Range<usize>> {
    let groups = memory
        .stretches
        .chunk_by(|a, b| b.start - a.end <= 2 * GAP_BYTES);
    groups.map(move |group| {
        let end = group[group.len() - 1].end + GAP_BYTES;
        group[0].start.saturating_sub(GAP_BYTES)..end.min(memory.bytes.len())
    })
}

/// Leaves out the blocks of zeros, which most of a guest's memory is.
pub fn used_parts(memory: Memory, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    const BLOCK: usize = 1024;
    let lead = memory.address as usize % BLOCK;
    let blocks = (range.start + lead) / BLOCK..(range.end + lead).div_ceil(BLOCK);
    let edge = move |block: usize| {
        (block * BLOCK)
            .saturating_sub(lead)
            .clamp(range.start, range.end)
    };
    let parts = blocks.map(move |block| edge(block)..edge(block + 1));
    parts.filter(move |it| {
        memory.bytes[it.clone()]
            .iter()
            .fold(0, |all, byte| all | byte)
            != 0
    })
}

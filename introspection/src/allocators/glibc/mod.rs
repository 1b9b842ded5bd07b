//! glibc's `malloc`, in versions 2.32 to 2.43, for 64-bit and 32-bit programs.
//!
//! Debian strips libc, so its structures are found by their content and not by symbols. Nothing is
//! trusted until it is consistent: an arena's chunks must cover its heap exactly, and a free list
//! must link only chunks of the right size.

mod arenas;
mod layout;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::{Allocator, Block, HeapBlock, ProcessMap};
use crate::VirtAddr;
use crate::machine::PAGE_SIZE;
use crate::paging::AddressSpace;
use layout::{ALIGNMENT, Chunk, ChunkUse, IS_MMAPPED, Layout, PREVIOUS_IN_USE, SIZE_FLAGS};

pub(super) struct Glibc;

/// Where the mapping of an mmapped chunk ends. Since 2.43, its size leaves out one more header.
fn end_of_mapping(layout: Layout, chunk: VirtAddr, size: u64) -> Option<VirtAddr> {
    [chunk + size, chunk + size + layout.header()]
        .into_iter()
        .find(|it| it.page_offset() == 0)
}

impl Allocator for Glibc {
    fn usable_size(&self, space: &AddressSpace, pointer: VirtAddr) -> Option<u64> {
        let layout = Layout::of(space);
        let size_word = space.pointer(VirtAddr(pointer.0.checked_sub(layout.word)?))?;
        let size = size_word & !SIZE_FLAGS;
        match size_word & IS_MMAPPED {
            // A chunk in an arena also uses the first word of the chunk after it.
            0 => size.checked_sub(layout.word),
            _ => end_of_mapping(layout, pointer - layout.header(), size)?
                .0
                .checked_sub(pointer.0),
        }
    }

    fn block_in_use(&self, space: &AddressSpace, pointer: VirtAddr) -> Option<HeapBlock> {
        let layout = Layout::of(space);
        let (chunk, size_word) = (
            pointer - layout.header(),
            space.pointer(pointer - layout.word)?,
        );
        let size = size_word & !SIZE_FLAGS;
        let end = pointer.0.checked_add(self.usable_size(space, pointer)?)?;
        let is_consistent = if size_word & IS_MMAPPED != 0 {
            // The first word is the distance to the start of the mapping.
            (chunk - (space.pointer(chunk)? & !SIZE_FLAGS)).page_offset() == 0
        } else {
            size.is_multiple_of(ALIGNMENT)
                && space.pointer(chunk + size + layout.word)? & PREVIOUS_IN_USE != 0
        };
        let is_possible = pointer.0.is_multiple_of(ALIGNMENT)
            && size >= layout.smallest_chunk()
            && !VirtAddr(end).is_kernel();
        (is_consistent && is_possible).then(|| HeapBlock {
            extent: pointer.0..end,
            // A free chunk starts with up to four pointers, and its last word repeats its size.
            links: [
                pointer.0..pointer.0 + 4 * layout.word,
                end - layout.word..end,
            ],
        })
    }

    /// The main arena is in libc's data, or in the program's if it is linked statically.
    fn arena_blocks(&self, space: &AddressSpace, map: &ProcessMap) -> Option<Vec<Block>> {
        let is_libc = |path: &str| path.contains("/libc.so");
        let libc = (map.data.iter()).filter(|segment| segment.path.as_deref().is_some_and(is_libc));
        let program = map.data.iter().filter(|segment| segment.is_of_program);
        let (layout, main_arena) =
            (libc.chain(program)).find_map(|segment| arenas::find_main(space, &segment.extent))?;
        let chunks = arenas::chunks(space, layout, main_arena);
        Some(
            chunks
                .into_iter()
                .map(|chunk| chunk.block(layout))
                .collect(),
        )
    }

    fn is_in_mapped_arena(&self, space: &AddressSpace, address: VirtAddr) -> bool {
        let layout = Layout::of(space);
        let heap = layout.heap_of(address);
        space
            .pointer(heap)
            .is_some_and(|it| layout.is_thread_arena(it))
            && (space.pointer(heap + layout.heap_size()))
                .is_some_and(|size| size <= layout.heap_alignment() && address - heap < size)
    }

    fn mmapped_block(&self, space: &AddressSpace, room: Range<VirtAddr>) -> Option<Block> {
        let layout = Layout::of(space);
        let start = layout.first_chunk_from(room.start)?;
        let size = space.pointer(start + layout.word)? ^ IS_MMAPPED;
        let size = end_of_mapping(layout, start, size)? - start;
        let fits = (PAGE_SIZE - ALIGNMENT..=room.end - start).contains(&size);
        let usage = ChunkUse::Mmapped;
        (fits && space.pointer(start)? & !SIZE_FLAGS == start - room.start)
            .then(|| Chunk { start, size, usage }.block(layout))
    }
}

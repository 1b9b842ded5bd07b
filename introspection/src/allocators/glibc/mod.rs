//! glibc's `malloc`, in versions 2.32 to 2.41.
//!
//! Debian strips libc, so its structures are found by their content and not by symbols. Nothing is
//! trusted until it is consistent: an arena's chunks must cover its heap exactly, and a free list
//! must link only chunks of the right size.

mod arenas;
mod layout;
#[cfg(test)]
mod tests;

use std::mem::offset_of;
use std::ops::Range;

use super::{Allocator, AllocatorCall, Block, DataSegment, HeapBlock};
use crate::VirtAddr;
use crate::machine::PAGE_SIZE;
use crate::paging::AddressSpace;
use layout::{
    ALIGNMENT, Chunk, ChunkUse, HEADER, HEAP_ALIGNMENT, HeapHeader, IS_MMAPPED, LINKS,
    PREVIOUS_IN_USE, SIZE_FLAGS, SIZE_WORD, SMALLEST_CHUNK, field, heap_of, is_thread_arena,
};

pub(super) struct Glibc;

impl Allocator for Glibc {
    fn functions(&self) -> &'static [(&'static str, AllocatorCall)] {
        &[
            ("malloc", AllocatorCall::Size),
            ("valloc", AllocatorCall::Size),
            ("calloc", AllocatorCall::CountAndSize),
            ("memalign", AllocatorCall::AlignmentAndSize),
            ("aligned_alloc", AllocatorCall::AlignmentAndSize),
            ("posix_memalign", AllocatorCall::PosixMemalign),
            ("realloc", AllocatorCall::BlockAndSize),
            ("free", AllocatorCall::Free),
        ]
    }

    fn usable_size(&self, space: &AddressSpace, pointer: VirtAddr) -> Option<u64> {
        let size_word = space.word(VirtAddr(pointer.0.checked_sub(SIZE_WORD)?))?;
        // A chunk in an arena also uses the first word of the chunk after it.
        let overhead = match size_word & IS_MMAPPED {
            0 => SIZE_WORD,
            _ => HEADER,
        };
        (size_word & !SIZE_FLAGS).checked_sub(overhead)
    }

    fn block_in_use(&self, space: &AddressSpace, pointer: VirtAddr) -> Option<HeapBlock> {
        let (chunk, size_word) = (pointer - HEADER, space.word(pointer - SIZE_WORD)?);
        let size = size_word & !SIZE_FLAGS;
        let end = pointer.0.checked_add(self.usable_size(space, pointer)?)?;
        let is_consistent = if size_word & IS_MMAPPED != 0 {
            // The first word is the distance to the start of the mapping.
            let (first, next) = (chunk - space.word(chunk)?, chunk + size);
            first.page_offset() == 0 && next.page_offset() == 0
        } else {
            space.word(chunk + size + SIZE_WORD)? & PREVIOUS_IN_USE != 0
        };
        let is_aligned = (pointer.0 | size).is_multiple_of(ALIGNMENT);
        let is_possible = is_aligned && size >= SMALLEST_CHUNK && !VirtAddr(end).is_kernel();
        (is_consistent && is_possible).then(|| HeapBlock {
            extent: pointer.0..end,
            links: [pointer.0..pointer.0 + LINKS, end - SIZE_WORD..end],
        })
    }

    /// The main arena is in libc's data, or in the program's if it is linked statically.
    fn arena_blocks(&self, space: &AddressSpace, data: &[DataSegment]) -> Option<Vec<Block>> {
        let is_libc = |path: &str| path.contains("/libc.so");
        let libc = (data.iter()).filter(|segment| segment.path.as_deref().is_some_and(is_libc));
        let program = data.iter().filter(|segment| segment.is_of_program);
        let main_arena =
            (libc.chain(program)).find_map(|segment| arenas::find_main(space, &segment.extent))?;
        let chunks = arenas::chunks(space, main_arena);
        Some(chunks.into_iter().map(Block::from).collect())
    }

    fn is_in_mapped_arena(&self, space: &AddressSpace, address: VirtAddr) -> bool {
        let get = |offset| field(space, heap_of(address), offset);
        get(offset_of!(HeapHeader, arena)).is_some_and(is_thread_arena)
            && get(offset_of!(HeapHeader, size))
                .is_some_and(|size| size <= HEAP_ALIGNMENT && address - heap_of(address) < size)
    }

    fn mmapped_block(&self, space: &AddressSpace, room: Range<VirtAddr>) -> Option<Block> {
        let (start, usage) = (room.start, ChunkUse::Mmapped);
        let size = space.word(start + SIZE_WORD)? ^ IS_MMAPPED;
        let fits = size > 0 && size.is_multiple_of(PAGE_SIZE) && size <= room.end - start;
        (fits && space.word(start)? == 0).then(|| Chunk { start, size, usage }.into())
    }
}

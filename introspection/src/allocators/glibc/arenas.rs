//! Finds a process's arenas, walks their heaps, and marks the chunks that are on free lists.

use std::mem::offset_of;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::layout::{
    ALIGNMENT, Arena, Chunk, ChunkUse, FAST_BINS, HEADER, HeapHeader, PREVIOUS_IN_USE, SIZE_FLAGS,
    SIZE_WORD, SMALLEST_CHUNK, TCACHE_BINS, TCACHE_SIZE, field, heap_of, is_thread_arena,
    size_of_bin,
};
use crate::VirtAddr;
use crate::allocators::MAX_SCANNED_PAGES;
use crate::bytes::Bytes;
use crate::linux::collections::chain;
use crate::machine::PAGE_SIZE;
use crate::paging::AddressSpace;

const MAX_CHUNKS: usize = 1 << 24;
const MAX_HEAPS: usize = 1 << 10;

/// Searches a data segment for the main arena.
pub fn find_main(space: &AddressSpace, data: &Range<VirtAddr>) -> Option<VirtAddr> {
    let pages = (data.start.0..data.end.0).step_by(PAGE_SIZE as usize);
    pages
        .take(MAX_SCANNED_PAGES)
        .map(VirtAddr)
        .find_map(|page| {
            let mut bytes = [0; PAGE_SIZE as usize];
            space.read(page, &mut bytes)?;
            (0..bytes.len()).step_by(8).find_map(|offset| {
                let bin = page + offset as u64;
                (bytes.u64_at(offset)? == (bin - HEADER).0).then_some(())?;
                let arena = bin - offset_of!(Arena, last_bin) as u64;
                arenas(space, arena).map(|_| arena)
            })
        })
}

/// Follows the circular list of arenas, starting with the main one.
fn arenas(space: &AddressSpace, main: VirtAddr) -> Option<Vec<VirtAddr>> {
    let next = |arena| field(space, VirtAddr(arena), offset_of!(Arena, next));
    let others = chain(next(main.0)?, main.0, |arena| {
        is_thread_arena(arena).then(|| next(arena))?
    })?;
    Some([main.0].into_iter().chain(others).map(VirtAddr).collect())
}

/// Lists the chunks of every arena in order of address. An inconsistent heap is left out.
pub fn chunks(space: &AddressSpace, main_arena: VirtAddr) -> Vec<Chunk> {
    let arenas = arenas(space, main_arena).unwrap_or_default();
    let mut walk = Walk {
        space,
        chunks: Vec::new(),
        unknown_sizes: FxHashSet::default(),
    };
    walk.add_main_heap(main_arena);
    let first_chunk = walk.chunks.first().copied();
    for &arena in arenas.iter().skip(1).take(MAX_HEAPS) {
        walk.add_thread_heaps(arena);
    }
    walk.chunks.sort_unstable_by_key(|chunk| chunk.start);
    arenas.iter().for_each(|&arena| walk.mark_fast_bins(arena));
    walk.mark_tcaches(first_chunk);
    for chunk in &mut walk.chunks {
        if chunk.usage == ChunkUse::Allocated && walk.unknown_sizes.contains(&chunk.size) {
            chunk.usage = ChunkUse::Unknown;
        }
    }
    walk.chunks
}

struct Walk<'a> {
    space: &'a AddressSpace<'a>,
    chunks: Vec<Chunk>,
    /// The chunk sizes whose free lists could not be read.
    unknown_sizes: FxHashSet<u64>,
}

impl Walk<'_> {
    fn add_main_heap(&mut self, arena: VirtAddr) -> Option<()> {
        let top = VirtAddr(field(self.space, arena, offset_of!(Arena, top))?);
        let end = top + (self.space.word(top + SIZE_WORD)? & !SIZE_FLAGS);
        let start = end - field(self.space, arena, offset_of!(Arena, system_memory))?;
        self.add_heap(start..end, top)
    }

    fn add_thread_heaps(&mut self, arena: VirtAddr) -> Option<()> {
        let space = self.space;
        let top = VirtAddr(field(space, arena, offset_of!(Arena, top))?);
        let previous = |heap| field(space, VirtAddr(heap), offset_of!(HeapHeader, previous));
        for heap in chain(heap_of(top).0, 0, previous)?
            .into_iter()
            .take(MAX_HEAPS)
        {
            let heap = VirtAddr(heap);
            let mut start = heap + size_of::<HeapHeader>() as u64;
            if start == arena {
                start = start + size_of::<Arena>() as u64;
            }
            self.add_heap(
                start..heap + field(space, heap, offset_of!(HeapHeader, size))?,
                top,
            );
        }
        Some(())
    }

    fn add_heap(&mut self, heap: Range<VirtAddr>, top: VirtAddr) -> Option<()> {
        let known = self.chunks.len();
        let walked = self.add_chunks(heap, top);
        if walked.is_none() {
            self.chunks.truncate(known);
        }
        walked
    }

    fn add_chunks(&mut self, heap: Range<VirtAddr>, top: VirtAddr) -> Option<()> {
        let mut start = VirtAddr(heap.start.0.checked_next_multiple_of(ALIGNMENT)?);
        let mut size_word = self.space.word(start + SIZE_WORD)?;
        while self.chunks.len() < MAX_CHUNKS {
            let (size, room) = (size_word & !SIZE_FLAGS, heap.end.0.checked_sub(start.0)?);
            if start == top {
                let usage = ChunkUse::Top;
                return (size <= room).then(|| self.chunks.push(Chunk { start, size, usage }));
            } else if size < SMALLEST_CHUNK {
                // A heap that its arena has outgrown ends in two tiny "fencepost" chunks.
                return (!heap.contains(&top) && room <= 2 * SMALLEST_CHUNK).then_some(());
            } else if size > room || !size.is_multiple_of(ALIGNMENT) {
                return None;
            }
            size_word = self.space.word(start + size + SIZE_WORD)?;
            let usage = match size_word & PREVIOUS_IN_USE {
                0 if self.space.word(start + size)? == size => ChunkUse::Bin,
                0 => ChunkUse::Unknown,
                _ => ChunkUse::Allocated,
            };
            self.chunks.push(Chunk { start, size, usage });
            start = start + size;
        }
        None
    }

    /// The indices of the chunks on a singly linked list. Each link points `bias` bytes into a chunk.
    fn free_list(&self, first: u64, bias: u64, size: u64) -> Option<Vec<usize>> {
        let index = |link: u64| {
            let start = VirtAddr(link) - bias;
            let index = self
                .chunks
                .binary_search_by_key(&start, |chunk| chunk.start)
                .ok()?;
            (self.chunks[index].size == size).then_some(index)
        };
        let links = chain(first, 0, |link| {
            // glibc's "safe linking" XORs each link with the page number of its own address.
            let slot = self.chunks[index(link)?].pointer();
            Some(self.space.word(slot)? ^ slot.0 >> 12)
        })?;
        links.into_iter().map(index).collect()
    }

    fn mark(&mut self, bin: usize, list: Option<Vec<usize>>, usage: ChunkUse) {
        match list {
            Some(list) => list.into_iter().for_each(|i| self.chunks[i].usage = usage),
            None => _ = self.unknown_sizes.insert(size_of_bin(bin)),
        }
    }

    fn mark_fast_bins(&mut self, arena: VirtAddr) {
        for bin in 0..FAST_BINS {
            let first = field(self.space, arena, offset_of!(Arena, fast_bins) + 8 * bin);
            let list = first.and_then(|first| self.free_list(first, 0, size_of_bin(bin)));
            self.mark(bin, list, ChunkUse::FastBin);
        }
    }

    /// A thread's cache is itself a chunk. Any chunk of the right size whose counts match its lists
    /// is taken for one.
    fn mark_tcaches(&mut self, first_chunk: Option<Chunk>) {
        let tcache_size = TCACHE_SIZE as u64 + HEADER;
        // The main thread's cache is the very first allocation, so it is recognised even if corrupt.
        if first_chunk.is_none_or(|first| first.size != tcache_size) {
            self.unknown_sizes.extend((0..TCACHE_BINS).map(size_of_bin));
        }
        for index in 0..self.chunks.len() {
            let chunk = self.chunks[index];
            if chunk.size != tcache_size || chunk.usage != ChunkUse::Allocated {
                continue;
            }
            let mut bytes = [0; TCACHE_SIZE];
            let is_readable = self.space.read(chunk.pointer(), &mut bytes).is_some();
            let list = |bin: usize| {
                let first = bytes
                    .u64_at(2 * TCACHE_BINS + 8 * bin)
                    .filter(|_| is_readable)?;
                let list = self.free_list(first, HEADER, size_of_bin(bin))?;
                (list.len() == bytes.u16_at(2 * bin)?.into()).then_some(list)
            };
            let lists: Vec<_> = (0..TCACHE_BINS).map(list).collect();
            let holds_chunks = lists.iter().flatten().any(|list| !list.is_empty());
            if holds_chunks || first_chunk == Some(chunk) {
                for (bin, list) in lists.into_iter().enumerate() {
                    self.mark(bin, list, ChunkUse::Tcache);
                }
            }
        }
    }
}

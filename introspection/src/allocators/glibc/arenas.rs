//! Finds a process's arenas, walks their heaps, and marks the chunks that are on free lists.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::layout::{
    ALIGNMENT, Chunk, ChunkUse, Layout, PREVIOUS_IN_USE, SIZE_FLAGS, TCACHE_BINS,
    TCACHE_BINS_WITH_LARGE,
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
pub fn find_main(space: &AddressSpace, data: &Range<VirtAddr>) -> Option<(Layout, VirtAddr)> {
    let layout = Layout::of(space);
    let pages = (data.start.0..data.end.0).step_by(PAGE_SIZE as usize);
    pages
        .take(MAX_SCANNED_PAGES)
        .map(VirtAddr)
        .find_map(|page| {
            let bytes: [u8; PAGE_SIZE as usize] = space.array(page)?;
            (0..bytes.len())
                .step_by(layout.word as usize)
                .find_map(|offset| {
                    let bin = page + offset as u64;
                    (bytes.u32_at(offset)? == (bin - layout.header()).0 as u32).then_some(())?;
                    [true, false].into_iter().find_map(|has_fast_bins| {
                        let layout = Layout {
                            has_fast_bins,
                            ..layout
                        };
                        let arena = bin - layout.arena_last_bin();
                        arenas(space, layout, arena).map(|_| (layout, arena))
                    })
                })
        })
}

/// Follows the circular list of arenas, starting with the main one.
fn arenas(space: &AddressSpace, layout: Layout, main: VirtAddr) -> Option<Vec<VirtAddr>> {
    let next = |arena| space.pointer(VirtAddr(arena) + layout.arena_next());
    let others = chain(next(main.0)?, main.0, |arena| {
        layout.is_thread_arena(arena).then(|| next(arena))?
    })?;
    Some([main.0].into_iter().chain(others).map(VirtAddr).collect())
}

/// Lists the chunks of every arena in order of address. An inconsistent heap is left out.
pub fn chunks(space: &AddressSpace, layout: Layout, main_arena: VirtAddr) -> Vec<Chunk> {
    let arenas = arenas(space, layout, main_arena).unwrap_or_default();
    let mut walk = Walk {
        space,
        layout,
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
    layout: Layout,
    chunks: Vec<Chunk>,
    /// The chunk sizes whose free lists could not be read.
    unknown_sizes: FxHashSet<u64>,
}

/// The count of one bin of a thread's cache, and the indices of its chunks if they can be read.
type TcacheBin = (usize, Option<Vec<usize>>);

impl Walk<'_> {
    fn add_main_heap(&mut self, arena: VirtAddr) -> Option<()> {
        let (space, layout) = (self.space, self.layout);
        let top = VirtAddr(space.pointer(arena + layout.arena_top())?);
        let end = top + (space.pointer(top + layout.word)? & !SIZE_FLAGS);
        let start = end - space.pointer(arena + layout.arena_system_memory())?;
        self.add_heap(start..end, top)
    }

    fn add_thread_heaps(&mut self, arena: VirtAddr) -> Option<()> {
        let (space, layout) = (self.space, self.layout);
        let top = VirtAddr(space.pointer(arena + layout.arena_top())?);
        let previous = |heap| space.pointer(VirtAddr(heap) + layout.word);
        for heap in chain(layout.heap_of(top).0, 0, previous)?
            .into_iter()
            .take(MAX_HEAPS)
        {
            let heap = VirtAddr(heap);
            let mut start = heap + layout.heap_header();
            if start == arena {
                start = start + layout.arena_size();
            }
            self.add_heap(start..heap + space.pointer(heap + layout.heap_size())?, top);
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
        let (word, smallest) = (self.layout.word, self.layout.smallest_chunk());
        let mut start = self.layout.first_chunk_from(heap.start)?;
        let mut size_word = self.space.pointer(start + word)?;
        while self.chunks.len() < MAX_CHUNKS {
            let (size, room) = (size_word & !SIZE_FLAGS, heap.end.0.checked_sub(start.0)?);
            if start == top {
                let usage = ChunkUse::Top;
                return (size <= room).then(|| self.chunks.push(Chunk { start, size, usage }));
            } else if size < smallest {
                // A heap that its arena has outgrown ends in two tiny "fencepost" chunks.
                return (!heap.contains(&top) && room <= 2 * smallest).then_some(());
            } else if size > room || !size.is_multiple_of(ALIGNMENT) {
                return None;
            }
            size_word = self.space.pointer(start + size + word)?;
            let usage = match size_word & PREVIOUS_IN_USE {
                0 if self.space.pointer(start + size)? == size => ChunkUse::Bin,
                0 => ChunkUse::Unknown,
                _ => ChunkUse::Allocated,
            };
            self.chunks.push(Chunk { start, size, usage });
            start = start + size;
        }
        None
    }

    /// The indices of the chunks on a singly linked list, which must all have `size` if that is given.
    /// Each link points `bias` bytes into a chunk.
    fn free_list(&self, first: u64, bias: u64, size: Option<u64>) -> Option<Vec<usize>> {
        let index = |link: u64| {
            let start = VirtAddr(link) - bias;
            let index = self
                .chunks
                .binary_search_by_key(&start, |chunk| chunk.start)
                .ok()?;
            size.is_none_or(|size| self.chunks[index].size == size)
                .then_some(index)
        };
        let links = chain(first, 0, |link| {
            // glibc's "safe linking" XORs each link with the page number of its own address.
            let slot = self.chunks[index(link)?].start + self.layout.header();
            Some(self.space.pointer(slot)? ^ slot.0 >> 12)
        })?;
        links.into_iter().map(index).collect()
    }

    fn mark(&mut self, size: u64, list: Option<Vec<usize>>, usage: ChunkUse) {
        match list {
            Some(list) => list.into_iter().for_each(|i| self.chunks[i].usage = usage),
            None => _ = self.unknown_sizes.insert(size),
        }
    }

    fn mark_fast_bins(&mut self, arena: VirtAddr) {
        for (offset, size) in self.layout.fast_bins() {
            let list = (self.space.pointer(arena + offset))
                .and_then(|first| self.free_list(first, 0, Some(size)));
            self.mark(size, list, ChunkUse::FastBin);
        }
    }

    fn read_tcache(&self, chunk: Chunk, bins: usize) -> Vec<TcacheBin> {
        let (layout, counts) = (self.layout, chunk.start + self.layout.header());
        let read = |bin: usize| {
            let count = self
                .space
                .array(counts + 2 * bin as u64)
                .map_or(0, u16::from_le_bytes);
            let first = self
                .space
                .pointer(counts + 2 * bins as u64 + layout.word * bin as u64);
            let size = (bin < TCACHE_BINS).then(|| layout.size_of_tcache_bin(bin));
            (
                count.into(),
                first.and_then(|first| self.free_list(first, layout.header(), size)),
            )
        };
        (0..bins).map(read).collect()
    }

    /// Gives the lists of a chunk that is a thread's cache. One that disagrees with its count is `None`.
    fn lists_of_tcache(&self, chunk: Chunk, is_first: bool) -> Option<Vec<Option<Vec<usize>>>> {
        if chunk.size == self.layout.tcache_chunk(TCACHE_BINS) {
            let bins = self.read_tcache(chunk, TCACHE_BINS).into_iter();
            let lists =
                Vec::from_iter(bins.map(|(count, list)| list.filter(|it| it.len() == count)));
            // The main thread's cache is the very first allocation, so it is recognised even if corrupt.
            return (is_first || lists.iter().flatten().any(|it| !it.is_empty())).then_some(lists);
        }
        // Since 2.42, a count is of the room that is left, and every bin has the same capacity.
        (chunk.size == self.layout.tcache_chunk(TCACHE_BINS_WITH_LARGE)).then_some(())?;
        let bins = self.read_tcache(chunk, TCACHE_BINS_WITH_LARGE);
        let mut capacities = Vec::from_iter(
            bins.iter()
                .filter_map(|(room, list)| Some(room + list.as_ref()?.len())),
        );
        capacities.sort_unstable();
        let capacity = *capacities.get(TCACHE_BINS / 2).filter(|&&it| it > 0)?;
        let lists = bins
            .into_iter()
            .map(|(room, list)| list.filter(|it| room + it.len() == capacity));
        Some(lists.collect())
    }

    /// A thread's cache is itself a chunk. Any chunk of the right size whose counts match its lists
    /// is taken for one.
    fn mark_tcaches(&mut self, first_chunk: Option<Chunk>) {
        // Since 2.43, a thread has no cache until it first frees.
        let mut is_accounted_for = !self.layout.has_fast_bins;
        // All caches are of one kind, so a chunk with the size of the other kind only looks like one.
        let sizes = [TCACHE_BINS, TCACHE_BINS_WITH_LARGE].map(|it| self.layout.tcache_chunk(it));
        let own_size = (first_chunk.map(|it| it.size))
            .filter(|size| self.layout.has_fast_bins && sizes.contains(size));
        for index in 0..self.chunks.len() {
            let (chunk, is_first) = (self.chunks[index], first_chunk == Some(self.chunks[index]));
            if chunk.usage == ChunkUse::Allocated
                && own_size.is_none_or(|size| size == chunk.size)
                && let Some(lists) = self.lists_of_tcache(chunk, is_first)
            {
                is_accounted_for |= is_first || lists.len() == TCACHE_BINS_WITH_LARGE;
                for (bin, list) in lists.into_iter().enumerate() {
                    self.mark(self.layout.size_of_tcache_bin(bin), list, ChunkUse::Tcache);
                }
            }
        }
        if !is_accounted_for {
            let sizes = (0..TCACHE_BINS).map(|bin| self.layout.size_of_tcache_bin(bin));
            self.unknown_sizes.extend(sizes);
        }
    }
}

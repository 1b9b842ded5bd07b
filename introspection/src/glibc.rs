//! glibc's heap, read with no symbols: which chunk holds a byte, and whether it has been freed.
//!
//! libc has no BTF, so its two structs are declared here, as they are from 2.32 to 2.41. Nothing is
//! believed until it adds up: an arena's chunks must tile its heap, and a free list must link chunks.

use std::mem::offset_of;
use std::ops::Range;

use rustc_hash::FxHashSet;

use crate::VirtAddr;
use crate::bytes::Bytes;
use crate::linux::collections::chain;
use crate::machine::PAGE_SIZE;
use crate::paging::AddressSpace;

/// `struct malloc_state`.
#[repr(C)]
struct Arena {
    _lock_and_flags: [u32; 3],
    fast_bins: [u64; FAST_BINS],
    top: u64,
    _last_remainder: u64,
    _bins: [[u64; 2]; 126],
    /// Never used, so it always points at itself.
    last_bin: [u64; 2],
    _bin_map: [u32; 4],
    next: u64,
    _next_free_and_threads: [u64; 2],
    system_memory: u64,
    _most_system_memory: u64,
}

/// `heap_info`, at the start of each heap of an arena other than the main one.
#[repr(C, align(16))]
struct HeapHeader {
    arena: u64,
    previous: u64,
    size: u64,
    _protected_size_and_page_size: [u64; 2],
}

const FAST_BINS: usize = 10;
const TCACHE_BINS: usize = 64;
/// A count and a pointer for each bin.
const TCACHE_SIZE: usize = TCACHE_BINS * (2 + 8);
const HEAP_ALIGNMENT: u64 = 64 << 20;
const ALIGNMENT: u64 = 16;
/// A chunk starts with the last word of the one before it, and then its size.
const HEADER: u64 = 16;
const SIZE_WORD: u64 = 8;
const SMALLEST_CHUNK: u64 = 32;
const PREVIOUS_IN_USE: u64 = 1;
const IS_MMAPPED: u64 = 2;
const SIZE_FLAGS: u64 = 7;
const MAX_CHUNKS: usize = 1 << 24;
const MAX_HEAPS: usize = 1 << 10;
const MAX_SCANNED_PAGES: usize = 1 << 18;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChunkUse {
    Allocated,
    Mmapped,
    Tcache,
    FastBin,
    Bin,
    Top,
    /// A free list that might hold it is damaged, or is being changed.
    Doubtful,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk {
    start: VirtAddr,
    size: u64,
    pub usage: ChunkUse,
}

impl Chunk {
    /// What `malloc` returned.
    pub fn pointer(&self) -> VirtAddr {
        self.start + HEADER
    }

    /// From the size word to the last usable byte, so that neighbours touch.
    pub fn extent(&self) -> Range<VirtAddr> {
        let is_last = matches!(self.usage, ChunkUse::Top | ChunkUse::Mmapped);
        self.start + SIZE_WORD..self.start + self.size + if is_last { 0 } else { SIZE_WORD }
    }
}

/// The chunk whose extent holds `address`, or else where the next one starts.
pub fn chunk_at(chunks: &[Chunk], address: VirtAddr) -> Result<Chunk, Option<VirtAddr>> {
    match chunks.get(chunks.partition_point(|chunk| chunk.extent().end <= address)) {
        Some(chunk) if chunk.extent().contains(&address) => Ok(*chunk),
        next => Err(next.map(|chunk| chunk.extent().start)),
    }
}

fn field(space: &AddressSpace, base: VirtAddr, offset: usize) -> Option<u64> {
    space.word(base + offset as u64)
}

fn heap_of(address: VirtAddr) -> VirtAddr {
    VirtAddr(address.0 & !(HEAP_ALIGNMENT - 1))
}

/// Whether `address` is in a heap of an arena other than the main one.
pub fn is_in_thread_heap(space: &AddressSpace, address: VirtAddr) -> bool {
    let get = |offset| field(space, heap_of(address), offset);
    get(offset_of!(HeapHeader, arena)).map(|arena| arena % HEAP_ALIGNMENT)
        == Some(size_of::<HeapHeader>() as u64)
        && get(offset_of!(HeapHeader, size))
            .is_some_and(|size| size <= HEAP_ALIGNMENT && address - heap_of(address) < size)
}

/// The chunk that has a mapping of its own from `start`, if one has, and it ends by `limit`.
pub fn mmapped_chunk(space: &AddressSpace, start: VirtAddr, limit: VirtAddr) -> Option<Chunk> {
    let size = space.word(start + SIZE_WORD)? ^ IS_MMAPPED;
    let fits = size > 0 && size.is_multiple_of(PAGE_SIZE) && size <= limit - start;
    let usage = ChunkUse::Mmapped;
    (fits && space.word(start)? == 0).then_some(Chunk { start, size, usage })
}

/// The kernel merges neighbouring mappings, so one may hold several chunks, and other things.
pub fn mmapped_chunks(space: &AddressSpace, mapping: &Range<VirtAddr>) -> Vec<Chunk> {
    let (mut chunks, mut page) = (Vec::new(), mapping.start);
    for _ in 0..MAX_SCANNED_PAGES {
        if !mapping.contains(&page) {
            break;
        }
        let chunk = mmapped_chunk(space, page, mapping.end);
        page = page + chunk.map_or(PAGE_SIZE, |chunk| chunk.size);
        chunks.extend(chunk);
    }
    chunks
}

/// Looks through the data of libc, or of a static program, for the main arena.
pub fn find_main_arena(space: &AddressSpace, data: &Range<VirtAddr>) -> Option<VirtAddr> {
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

/// The ring of arenas, the main one first.
fn arenas(space: &AddressSpace, main: VirtAddr) -> Option<Vec<VirtAddr>> {
    let next = |arena| field(space, VirtAddr(arena), offset_of!(Arena, next));
    let others = chain(next(main.0)?, main.0, |arena| {
        (arena % HEAP_ALIGNMENT == size_of::<HeapHeader>() as u64).then(|| next(arena))?
    })?;
    Some([main.0].into_iter().chain(others).map(VirtAddr).collect())
}

/// The chunks of every arena, in order of address. A heap that does not add up has none.
pub fn chunks(space: &AddressSpace, main_arena: VirtAddr) -> Vec<Chunk> {
    let arenas = arenas(space, main_arena).unwrap_or_default();
    let mut census = Census {
        space,
        chunks: Vec::new(),
        doubtful_sizes: FxHashSet::default(),
    };
    census.add_main_heap(main_arena);
    let first_chunk = census.chunks.first().copied();
    for &arena in arenas.iter().skip(1).take(MAX_HEAPS) {
        census.add_thread_heaps(arena);
    }
    census.chunks.sort_unstable_by_key(|chunk| chunk.start);
    arenas
        .iter()
        .for_each(|&arena| census.mark_fast_bins(arena));
    census.mark_tcaches(first_chunk);
    for chunk in &mut census.chunks {
        if chunk.usage == ChunkUse::Allocated && census.doubtful_sizes.contains(&chunk.size) {
            chunk.usage = ChunkUse::Doubtful;
        }
    }
    census.chunks
}

struct Census<'a> {
    space: &'a AddressSpace<'a>,
    chunks: Vec<Chunk>,
    doubtful_sizes: FxHashSet<u64>,
}

fn size_of_bin(bin: usize) -> u64 {
    SMALLEST_CHUNK + ALIGNMENT * bin as u64
}

impl Census<'_> {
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
        let walked = self.walk(heap, top);
        if walked.is_none() {
            self.chunks.truncate(known);
        }
        walked
    }

    fn walk(&mut self, heap: Range<VirtAddr>, top: VirtAddr) -> Option<()> {
        let mut start = VirtAddr(heap.start.0.checked_next_multiple_of(ALIGNMENT)?);
        let mut size_word = self.space.word(start + SIZE_WORD)?;
        while self.chunks.len() < MAX_CHUNKS {
            let (size, room) = (size_word & !SIZE_FLAGS, heap.end.0.checked_sub(start.0)?);
            if start == top {
                let usage = ChunkUse::Top;
                return (size <= room).then(|| self.chunks.push(Chunk { start, size, usage }));
            } else if size < SMALLEST_CHUNK {
                // A heap that its arena has outgrown ends in fence posts.
                return (!heap.contains(&top) && room <= 2 * SMALLEST_CHUNK).then_some(());
            } else if size > room || !size.is_multiple_of(ALIGNMENT) {
                return None;
            }
            size_word = self.space.word(start + size + SIZE_WORD)?;
            let usage = match size_word & PREVIOUS_IN_USE {
                0 if self.space.word(start + size)? == size => ChunkUse::Bin,
                0 => ChunkUse::Doubtful,
                _ => ChunkUse::Allocated,
            };
            self.chunks.push(Chunk { start, size, usage });
            start = start + size;
        }
        None
    }

    /// The chunks on a singly linked list, whose links point `bias` bytes into them.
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
            // Safe linking: a link is stored mixed with its own address.
            let slot = self.chunks[index(link)?].pointer();
            Some(self.space.word(slot)? ^ slot.0 >> 12)
        })?;
        links.into_iter().map(index).collect()
    }

    fn mark(&mut self, bin: usize, list: Option<Vec<usize>>, usage: ChunkUse) {
        match list {
            Some(list) => list.into_iter().for_each(|i| self.chunks[i].usage = usage),
            None => _ = self.doubtful_sizes.insert(size_of_bin(bin)),
        }
    }

    fn mark_fast_bins(&mut self, arena: VirtAddr) {
        for bin in 0..FAST_BINS {
            let first = field(self.space, arena, offset_of!(Arena, fast_bins) + 8 * bin);
            let list = first.and_then(|first| self.free_list(first, 0, size_of_bin(bin)));
            self.mark(bin, list, ChunkUse::FastBin);
        }
    }

    /// A thread's cache is itself a chunk: any of the right size whose counts match its lists.
    fn mark_tcaches(&mut self, first_chunk: Option<Chunk>) {
        let tcache_size = TCACHE_SIZE as u64 + HEADER;
        // The main thread's is the first allocation of all, so that one is a cache even if damaged.
        if first_chunk.is_none_or(|first| first.size != tcache_size) {
            self.doubtful_sizes
                .extend((0..TCACHE_BINS).map(size_of_bin));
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

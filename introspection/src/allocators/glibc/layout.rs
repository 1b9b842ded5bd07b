//! The structures and constants of glibc's malloc/malloc.c, which has no BTF to describe them.

use linger_records::State;

use crate::VirtAddr;
use crate::allocators::{Block, BlockKind};
use crate::paging::AddressSpace;

/// A thread's cache has this many bins for small chunks.
pub const TCACHE_BINS: usize = 64;
/// Since 2.42, it also has bins for large chunks.
pub const TCACHE_BINS_WITH_LARGE: usize = 76;
pub const ALIGNMENT: u64 = 16;
pub const PREVIOUS_IN_USE: u64 = 1;
pub const IS_MMAPPED: u64 = 2;
pub const SIZE_FLAGS: u64 = 7;

/// The sizes and offsets that depend on the size of a word, or on the version.
#[derive(Clone, Copy)]
pub struct Layout {
    pub word: u64,
    /// Version 2.43 has none.
    pub has_fast_bins: bool,
}

impl Layout {
    /// Only the layout of an arena depends on `has_fast_bins`.
    pub fn of(space: &AddressSpace) -> Self {
        Self {
            word: space.pointer_size,
            has_fast_bins: true,
        }
    }

    /// A chunk's header is the last word of the previous chunk, followed by its own size word.
    pub fn header(self) -> u64 {
        2 * self.word
    }

    pub fn smallest_chunk(self) -> u64 {
        4 * self.word
    }

    /// Chunks are placed so that what follows their header is aligned.
    pub fn first_chunk_from(self, start: VirtAddr) -> Option<VirtAddr> {
        Some(
            VirtAddr(
                (start + self.header())
                    .0
                    .checked_next_multiple_of(ALIGNMENT)?,
            ) - self.header(),
        )
    }

    /// The offset in `struct malloc_state` of each fast bin, and the size of its chunks.
    pub fn fast_bins(self) -> impl Iterator<Item = (u64, u64)> {
        let (first, count) = if self.word == 8 { (16, 10) } else { (12, 11) };
        let bins = (0..count).filter(move |_| self.has_fast_bins);
        bins.map(move |bin| (first + bin * self.word, (bin + 2) * self.header()))
    }

    pub fn arena_top(self) -> u64 {
        self.fast_bins()
            .last()
            .map_or(8, |(offset, _)| offset + self.word)
    }

    /// glibc never uses this bin, so it always points at itself. That identifies an arena.
    pub fn arena_last_bin(self) -> u64 {
        self.arena_top() + 254 * self.word
    }

    pub fn arena_next(self) -> u64 {
        const BIN_MAP: u64 = 16;
        self.arena_last_bin() + 2 * self.word + BIN_MAP
    }

    pub fn arena_system_memory(self) -> u64 {
        self.arena_next() + 3 * self.word
    }

    pub fn arena_size(self) -> u64 {
        self.arena_system_memory() + 2 * self.word
    }

    /// Each heap of a thread arena (any arena but the main one) starts with a `heap_info`. That has
    /// the arena, the previous heap and then this member.
    pub fn heap_size(self) -> u64 {
        2 * self.word
    }

    pub fn heap_header(self) -> u64 {
        6 * self.word
    }

    pub fn heap_alignment(self) -> u64 {
        if self.word == 8 { 64 << 20 } else { 1 << 20 }
    }

    /// The start of the heap that holds `address`, if that heap belongs to a thread arena.
    pub fn heap_of(self, address: VirtAddr) -> VirtAddr {
        VirtAddr(address.0 & !(self.heap_alignment() - 1))
    }

    /// A thread arena lies right behind the header of its first heap.
    pub fn is_thread_arena(self, address: u64) -> bool {
        address % self.heap_alignment() == self.heap_header()
    }

    /// The size of the chunk that holds a thread's cache, which has a 16-bit count and a pointer for each bin.
    pub fn tcache_chunk(self, bins: usize) -> u64 {
        (bins as u64 * (2 + self.word) + self.word).next_multiple_of(ALIGNMENT)
    }

    pub fn size_of_tcache_bin(self, bin: usize) -> u64 {
        self.smallest_chunk() + ALIGNMENT * bin as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChunkUse {
    Allocated,
    Mmapped,
    Tcache,
    FastBin,
    Bin,
    Top,
    /// A free list that might hold the chunk is corrupt, or is in the middle of an update.
    Unknown,
}

impl ChunkUse {
    fn kind(self) -> &'static BlockKind {
        match self {
            Self::Allocated => const { &BlockKind::new("chunk", State::Live) },
            Self::Mmapped => const { &BlockKind::new("mmapped chunk", State::Live) },
            Self::Tcache => const { &BlockKind::new("tcache chunk", State::Freed) },
            Self::FastBin => const { &BlockKind::new("fast-bin chunk", State::Freed) },
            Self::Bin => const { &BlockKind::new("binned chunk", State::Freed) },
            Self::Top => const { &BlockKind::new("top chunk", State::Freed) },
            Self::Unknown => const { &BlockKind::new("chunk", State::Unknown) },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk {
    pub start: VirtAddr,
    pub size: u64,
    pub usage: ChunkUse,
}

impl Chunk {
    /// The extent runs from the size word to the last usable byte, so neighbours leave no gap.
    pub fn block(self, layout: Layout) -> Block {
        let is_last = matches!(self.usage, ChunkUse::Top | ChunkUse::Mmapped);
        let end = self.start + self.size + if is_last { 0 } else { layout.word };
        Block {
            pointer: self.start + layout.header(),
            extent: self.start + layout.word..end,
            kind: self.usage.kind(),
        }
    }
}

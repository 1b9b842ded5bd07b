//! The structures and constants of glibc's malloc/malloc.c, which has no BTF to describe them.

use linger_records::State;

use crate::VirtAddr;
use crate::allocators::{Block, BlockKind};
use crate::paging::AddressSpace;

/// `struct malloc_state`.
#[repr(C)]
pub struct Arena {
    _lock_and_flags: [u32; 3],
    pub fast_bins: [u64; FAST_BINS],
    pub top: u64,
    _last_remainder: u64,
    _bins: [[u64; 2]; 126],
    /// glibc never uses this bin, so it always points at itself. That identifies an arena.
    pub last_bin: [u64; 2],
    _bin_map: [u32; 4],
    pub next: u64,
    _next_free_and_threads: [u64; 2],
    pub system_memory: u64,
    _most_system_memory: u64,
}

/// `heap_info`, which starts each heap of a thread arena (any arena but the main one).
#[repr(C, align(16))]
pub struct HeapHeader {
    pub arena: u64,
    pub previous: u64,
    pub size: u64,
    _protected_size_and_page_size: [u64; 2],
}

pub const FAST_BINS: usize = 10;
pub const TCACHE_BINS: usize = 64;
/// A thread's cache has a 16-bit count and a pointer for each bin.
pub const TCACHE_SIZE: usize = TCACHE_BINS * (2 + 8);
pub const HEAP_ALIGNMENT: u64 = 64 << 20;
pub const ALIGNMENT: u64 = 16;
/// A chunk's header is the last word of the previous chunk, followed by its own size word.
pub const HEADER: u64 = 16;
pub const SIZE_WORD: u64 = 8;
pub const SMALLEST_CHUNK: u64 = 32;
/// A free chunk starts with up to four pointers, and its last word repeats its size.
pub const LINKS: u64 = 32;
pub const PREVIOUS_IN_USE: u64 = 1;
pub const IS_MMAPPED: u64 = 2;
pub const SIZE_FLAGS: u64 = 7;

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
        const fn kind(name: &'static str, state: State) -> BlockKind {
            BlockKind { name, state }
        }
        match self {
            Self::Allocated => const { &kind("chunk", State::Live) },
            Self::Mmapped => const { &kind("mmapped chunk", State::Live) },
            Self::Tcache => const { &kind("tcache chunk", State::Freed) },
            Self::FastBin => const { &kind("fast-bin chunk", State::Freed) },
            Self::Bin => const { &kind("binned chunk", State::Freed) },
            Self::Top => const { &kind("top chunk", State::Freed) },
            Self::Unknown => const { &kind("chunk", State::Unknown) },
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
    /// The address that `malloc` returns for this chunk.
    pub fn pointer(&self) -> VirtAddr {
        self.start + HEADER
    }
}

impl From<Chunk> for Block {
    /// The extent runs from the size word to the last usable byte, so neighbours leave no gap.
    fn from(chunk: Chunk) -> Self {
        let is_last = matches!(chunk.usage, ChunkUse::Top | ChunkUse::Mmapped);
        let end = chunk.start + chunk.size + if is_last { 0 } else { SIZE_WORD };
        Self {
            pointer: chunk.pointer(),
            extent: chunk.start + SIZE_WORD..end,
            kind: chunk.usage.kind(),
        }
    }
}

pub fn field(space: &AddressSpace, base: VirtAddr, offset: usize) -> Option<u64> {
    space.word(base + offset as u64)
}

/// The start of the heap that holds `address`, if that heap belongs to a thread arena.
pub fn heap_of(address: VirtAddr) -> VirtAddr {
    VirtAddr(address.0 & !(HEAP_ALIGNMENT - 1))
}

/// A thread arena lies right behind the header of its first heap.
pub fn is_thread_arena(address: u64) -> bool {
    address % HEAP_ALIGNMENT == size_of::<HeapHeader>() as u64
}

/// The size of the chunks in a fast bin or a tcache bin.
pub fn size_of_bin(bin: usize) -> u64 {
    SMALLEST_CHUNK + ALIGNMENT * bin as u64
}

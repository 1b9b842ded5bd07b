//! The memory allocators of user programs: which block holds a byte, and whether it is freed.
//!
//! Each C library's `malloc` is one module that implements [`Allocator`] and is listed in
//! [`ALLOCATORS`]. The others are in [`pools`]. No other code in linger knows how an allocator lays out
//! its memory.

mod glibc;
mod musl;
pub(crate) mod pools;

use std::cell::RefCell;
use std::ops::Range;

use linger_records::State;
use rustc_hash::FxHashMap;

use crate::VirtAddr;
use crate::machine::PAGE_SIZE;
use crate::paging::AddressSpace;

/// A process is taken to use the first of these that recognises its memory.
const ALLOCATORS: [&dyn Allocator; 2] = [&musl::Musl, &glibc::Glibc];

/// The most pages of one mapping that a search looks at, which is 1 GiB.
const MAX_SCANNED_PAGES: usize = 1 << 18;

/// What linger needs to know about one allocator. The memory that it reads may be corrupt, so
/// every method must bound its walks.
pub(crate) trait Allocator {
    /// The number of usable bytes in the allocated block that starts at `pointer`.
    fn usable_size(&self, space: &AddressSpace, pointer: VirtAddr) -> Option<u64> {
        Some(self.block_in_use(space, pointer)?.extent.end - pointer.0)
    }

    /// The block that starts at `pointer`, if its surroundings show that this allocator made it and
    /// has not taken it back. This is asked at every `free`, so it must take only a few reads.
    fn block_in_use(&self, space: &AddressSpace, pointer: VirtAddr) -> Option<HeapBlock>;

    /// Lists the blocks of all arenas in order of address, free blocks included. Returns `None` if
    /// the process does not use this allocator.
    fn arena_blocks(&self, space: &AddressSpace, map: &ProcessMap) -> Option<Vec<Block>>;

    /// Whether `address` lies in an anonymous mapping that the allocator divides into blocks. This
    /// is asked during tainted stores, so it must take only a few reads.
    fn is_in_mapped_arena(&self, _: &AddressSpace, _address: VirtAddr) -> bool {
        false
    }

    /// The block that was given its own mapping at `room.start`, if there is one and it fits in
    /// `room`. This too must take only a few reads.
    fn mmapped_block(&self, _: &AddressSpace, _room: Range<VirtAddr>) -> Option<Block> {
        None
    }
}

/// The signature of one of an allocator's functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AllocatorCall {
    /// Like `malloc(size)`.
    Size,
    /// Like `calloc(count, size)`.
    CountAndSize,
    /// Like `aligned_alloc(alignment, size)`.
    AlignmentAndSize,
    /// Like `posix_memalign(&block, alignment, size)`, which returns an error number.
    PosixMemalign,
    /// Like `realloc(block, size)`.
    BlockAndSize,
    /// Like `free(block)`.
    Free,
}

/// The usable bytes of a block that a program holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeapBlock {
    pub extent: Range<u64>,
    /// The parts in which the allocator may keep its own data once the block is free.
    pub links: [Range<u64>; 2],
}

impl HeapBlock {
    /// A block in which the allocator keeps a pointer at most, once it is free.
    pub fn with_link(extent: Range<u64>) -> Self {
        let links = [extent.start..extent.start.saturating_add(8), 0..0];
        Self { extent, links }
    }

    fn new(extent: Range<VirtAddr>) -> Self {
        Self::with_link(extent.start.0..extent.end.0)
    }
}

/// The C library's functions that allocate and free, by symbol name.
pub fn allocator_functions() -> impl Iterator<Item = (&'static str, AllocatorCall)> {
    [
        ("malloc", AllocatorCall::Size),
        ("valloc", AllocatorCall::Size),
        ("calloc", AllocatorCall::CountAndSize),
        ("memalign", AllocatorCall::AlignmentAndSize),
        ("aligned_alloc", AllocatorCall::AlignmentAndSize),
        ("posix_memalign", AllocatorCall::PosixMemalign),
        ("realloc", AllocatorCall::BlockAndSize),
        ("free", AllocatorCall::Free),
    ]
    .into_iter()
}

/// The number of usable bytes in the allocated block that starts at `pointer`.
pub(crate) fn usable_size(space: &AddressSpace, pointer: VirtAddr) -> Option<u64> {
    (ALLOCATORS.iter()).find_map(|allocator| allocator.usable_size(space, pointer))
}

/// Returns `None` if `pointer` is not a block of an allocator that linger understands.
pub(crate) fn block_in_use(space: &AddressSpace, pointer: VirtAddr) -> Option<HeapBlock> {
    (ALLOCATORS.iter()).find_map(|allocator| allocator.block_in_use(space, pointer))
}

/// Whether `address`, in the anonymous `mapping`, looks like heap memory. Unlike [`Heap`], this
/// walks nothing, so it is cheap enough to ask during a store.
pub(crate) fn looks_like_heap(
    space: &AddressSpace,
    mapping: &Range<VirtAddr>,
    address: VirtAddr,
) -> bool {
    ALLOCATORS.iter().any(|allocator| {
        allocator.is_in_mapped_arena(space, address)
            || (allocator.mmapped_block(space, mapping.clone()))
                .is_some_and(|block| address < block.extent.end)
    })
}

/// A writable mapping of a program or library, where an allocator may keep its global state.
pub(crate) struct DataSegment {
    pub extent: Range<VirtAddr>,
    /// The same, with the zero-filled variables that follow it.
    pub variables: Range<VirtAddr>,
    pub path: Option<String>,
    /// Whether the file is the process's executable, as opposed to a library.
    pub is_of_program: bool,
}

/// The mappings of a process in which its allocators are looked for.
pub(crate) struct ProcessMap {
    pub data: Vec<DataSegment>,
    pub brk: Range<VirtAddr>,
}

/// One allocation, or one piece of free memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Block {
    /// The address that the allocator returns to the program.
    pub pointer: VirtAddr,
    /// The usable bytes, and the allocator's header before them.
    pub extent: Range<VirtAddr>,
    pub kind: &'static BlockKind,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct BlockKind {
    /// The allocator's own term, such as "tcache chunk". It is stored in a row's `detail`.
    pub name: &'static str,
    pub state: State,
}

impl Block {
    fn new(extent: Range<VirtAddr>, kind: &'static BlockKind) -> Self {
        let pointer = extent.start;
        Self {
            pointer,
            extent,
            kind,
        }
    }
}

impl BlockKind {
    const fn new(name: &'static str, state: State) -> Self {
        Self { name, state }
    }
}

/// The answer to a search for the block at some address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Lookup {
    Inside(Block),
    /// No block holds the address. The next block, if there is one, starts at `next`.
    Outside {
        next: Option<VirtAddr>,
    },
}

impl Lookup {
    pub const NOWHERE: Self = Self::Outside { next: None };

    fn among(blocks: &[Block], address: VirtAddr) -> Self {
        match blocks.get(blocks.partition_point(|block| block.extent.end <= address)) {
            Some(block) if block.extent.contains(&address) => Self::Inside(block.clone()),
            next => Self::Outside {
                next: next.map(|block| block.extent.start),
            },
        }
    }
}

/// The heap of one process in a stopped machine.
pub(crate) struct Heap<'a> {
    allocator: &'static dyn Allocator,
    space: AddressSpace<'a>,
    arena_blocks: Vec<Block>,
    /// The results of earlier scans, by the start of the mapping that was scanned.
    mmapped_blocks: RefCell<FxHashMap<VirtAddr, Vec<Block>>>,
}

impl<'a> Heap<'a> {
    /// Returns `None` if the process uses no allocator that linger understands.
    pub fn find(space: AddressSpace<'a>, map: &ProcessMap) -> Option<Self> {
        ALLOCATORS.into_iter().find_map(|allocator| {
            Some(Self {
                allocator,
                space,
                arena_blocks: allocator.arena_blocks(&space, map)?,
                mmapped_blocks: RefCell::default(),
            })
        })
    }

    pub fn is_in_mapped_arena(&self, address: VirtAddr) -> bool {
        self.allocator.is_in_mapped_arena(&self.space, address)
    }

    pub fn arena_block_at(&self, address: VirtAddr) -> Lookup {
        Lookup::among(&self.arena_blocks, address)
    }

    /// Looks among the blocks that were given their own mappings. The kernel merges neighbouring
    /// mappings, so `mapping` may hold several such blocks, and other memory too.
    pub fn mmapped_block_at(&self, mapping: &Range<VirtAddr>, address: VirtAddr) -> Lookup {
        let mut scanned = self.mmapped_blocks.borrow_mut();
        let blocks = (scanned.entry(mapping.start)).or_insert_with(|| self.scan(mapping));
        Lookup::among(blocks, address)
    }

    fn scan(&self, mapping: &Range<VirtAddr>) -> Vec<Block> {
        let (mut blocks, mut page) = (Vec::new(), mapping.start);
        for _ in 0..MAX_SCANNED_PAGES {
            if !mapping.contains(&page) {
                break;
            }
            let block = self.allocator.mmapped_block(&self.space, page..mapping.end);
            page = (block.as_ref()).map_or(page + PAGE_SIZE, |block| block.extent.end);
            blocks.extend(block);
        }
        blocks
    }
}

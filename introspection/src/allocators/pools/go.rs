//! Go's heap (runtime/mheap.go), since Go 1.22.
//!
//! A *span* is a run of pages that holds objects of one size. The program never frees an object: the
//! collector does, as it *sweeps* the span.

use std::cell::OnceCell;
use std::ops::Range;

use linger_records::State;

use super::{Pools, words_in};
use crate::VirtAddr;
use crate::allocators::{Block, BlockKind, HeapBlock, Lookup};
use crate::bytes::Bytes;
use crate::paging::AddressSpace;

const PAGE: u64 = 8 << 10;
const ARENA: u64 = 64 << 20;
/// The table of arenas starts with the lowest address of the kernel.
const FIRST_ARENA: u64 = 0xffff_8000_0000_0000;
const SPAN_SIZE: usize = 112;
// These are the values of `mSpanState`.
const DEAD: u8 = 0;
const HOLDS_OBJECTS: u8 = 1;

const IN_USE: BlockKind = BlockKind::new("Go object", State::Live);
const FREE: BlockKind = BlockKind::new("collected Go object", State::Freed);
const FREE_PAGE: BlockKind = BlockKind::new("free Go page", State::Freed);

/// An `mspan`.
struct Span {
    extent: Range<VirtAddr>,
    state: u8,
    object_size: u64,
    objects: u64,
    /// Every object before this one is allocated, whatever its bit says.
    first_unchecked: u64,
    allocation_bits: VirtAddr,
}

impl Span {
    fn at(space: &AddressSpace, address: VirtAddr) -> Option<Self> {
        let bytes: [u8; SPAN_SIZE] = space.array(address)?;
        let (start, size) = (
            VirtAddr(bytes.u64_at(24)?),
            bytes.u64_at(32)?.checked_mul(PAGE)?,
        );
        let span = Self {
            extent: start..start + size,
            state: bytes[99],
            object_size: bytes.u64_at(104)?,
            objects: bytes.u16_at(50)?.into(),
            first_unchecked: bytes.u16_at(48)?.into(),
            allocation_bits: VirtAddr(bytes.u64_at(64)?),
        };
        let used = span.objects.checked_mul(span.object_size);
        let has_objects = used.is_some_and(|used| (size / 2..=size).contains(&used) && used > 0);
        (start.0.is_multiple_of(PAGE) && (has_objects || span.state != HOLDS_OBJECTS))
            .then_some(span)
    }

    fn object(&self, index: u64) -> Range<VirtAddr> {
        let start = self.extent.start + index * self.object_size;
        start..(start + self.object_size).min(self.extent.end)
    }

    fn is_allocated(&self, space: &AddressSpace, index: u64) -> Option<bool> {
        if index < self.first_unchecked || index >= self.objects {
            return Some(index < self.objects);
        }
        // Bits that are all zero may lie in a page that has never been touched.
        let [bits] = space.array_or_zeros(self.allocation_bits + index / 8)?;
        Some(bits >> (index % 8) & 1 == 1)
    }
}

pub(super) struct GoHeap<'a> {
    pub space: AddressSpace<'a>,
    /// The program's variables, one of which points to the table of arenas.
    pub variables: Range<VirtAddr>,
    pub arenas: OnceCell<VirtAddr>,
}

impl GoHeap<'_> {
    fn arena(&self, table: VirtAddr, address: VirtAddr) -> Option<VirtAddr> {
        let index = address.0.wrapping_sub(FIRST_ARENA) / ARENA;
        (self.space.word(table + 8 * index).filter(|&it| it != 0)).map(VirtAddr)
    }

    fn span(&self, arena: VirtAddr, address: VirtAddr) -> Option<Span> {
        let span = self.space.word(arena + 8 * (address.0 % ARENA / PAGE))?;
        Span::at(&self.space, VirtAddr(span))
    }

    /// A stripped program has no symbol for the table, so it is recognised by a span that fits.
    fn find_table(&self, address: VirtAddr) -> Option<VirtAddr> {
        let base = VirtAddr(address.0 & !(ARENA - 1));
        let fits = |arena| {
            (0..ARENA / PAGE).map(|page| base + page * PAGE).any(|at| {
                (self.span(arena, at))
                    .is_some_and(|it| it.state == HOLDS_OBJECTS && it.extent.contains(&at))
            })
        };
        let candidates = words_in(&self.space, &self.variables).filter(|it| it.page_offset() == 0);
        candidates
            .filter(|it| it.0 > 0)
            .find(|&table| self.arena(table, address).is_some_and(fits))
    }

    fn describe(&self, address: VirtAddr) -> Option<Block> {
        let table = self
            .arenas
            .get()
            .copied()
            .or_else(|| self.find_table(address))?;
        let arena = self.arena(*self.arenas.get_or_init(|| table), address)?;
        let span = self.span(arena, address)?;
        // A free page still points to its last span, which may describe other pages by now.
        if span.state == DEAD || !span.extent.contains(&address) {
            let page = VirtAddr(address.0 & !(PAGE - 1));
            return Some(Block::new(page..page + PAGE, &FREE_PAGE));
        }
        // Any other span holds goroutines' stacks.
        (span.state == HOLDS_OBJECTS).then_some(())?;
        let index = (address - span.extent.start) / span.object_size;
        let kind = if span.is_allocated(&self.space, index)? {
            &IN_USE
        } else {
            &FREE
        };
        Some(Block::new(span.object(index), kind))
    }
}

impl Pools for GoHeap<'_> {
    fn block_at(&self, address: VirtAddr) -> Lookup {
        self.describe(address)
            .map_or(Lookup::NOWHERE, Lookup::Inside)
    }
}

/// The memory of the span at `address`.
pub(crate) fn extent(space: &AddressSpace, address: VirtAddr) -> Option<Range<u64>> {
    let span = Span::at(space, address).filter(|it| it.state == HOLDS_OBJECTS)?;
    Some(span.extent.start.0..span.extent.end.0)
}

/// The objects that are allocated in that span.
pub(crate) fn objects(space: &AddressSpace, address: VirtAddr) -> Option<Vec<HeapBlock>> {
    let span = Span::at(space, address).filter(|it| it.state == HOLDS_OBJECTS)?;
    let mut objects = Vec::new();
    for index in 0..span.objects {
        if span.is_allocated(space, index)? {
            objects.push(HeapBlock::new(span.object(index)));
        }
    }
    Some(objects)
}

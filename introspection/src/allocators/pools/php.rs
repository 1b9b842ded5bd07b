//! PHP's memory manager (Zend/zend_alloc.c), since PHP 7.
//!
//! A *chunk* has 512 pages, of which the first describes the others. Pages are handed out in *runs*:
//! a large run is one block, and a small one is divided into the slots of one *bin*.

use std::ops::Range;

use linger_records::State;

use super::{Pools, without_header};
use crate::VirtAddr;
use crate::allocators::{Block, BlockKind, HeapBlock, Lookup};
use crate::bytes::Bytes;
use crate::linux::collections::chain;
use crate::machine::PAGE_SIZE;
use crate::paging::AddressSpace;

const PAGES: u64 = 512;
const CHUNK_SIZE: u64 = PAGES * PAGE_SIZE;
/// Where the first chunk has the `zend_mm_heap`. Its size depends on the version, up to this limit.
const HEAP_AT: u64 = 64;
const MAX_HEADER: usize = 1024;
const SMALL_RUN: u32 = 1 << 31;
const LARGE_RUN: u32 = 1 << 30;
/// The size of each bin's slots, and the number of pages in one of its runs.
#[rustfmt::skip]
const BINS: [(u64, u64); 30] = [
    (8, 1), (16, 1), (24, 1), (32, 1), (40, 1), (48, 1), (56, 1), (64, 1), (80, 1), (96, 1), (112, 1),
    (128, 1), (160, 1), (192, 1), (224, 1), (256, 1), (320, 5), (384, 3), (448, 1), (512, 1), (640, 5),
    (768, 3), (896, 2), (1024, 2), (1280, 5), (1536, 3), (1792, 7), (2048, 4), (2560, 5), (3072, 3),
];

const IN_USE: BlockKind = BlockKind::new("PHP block", State::Live);
const FREE: BlockKind = BlockKind::new("free PHP block", State::Freed);
const FREE_PAGE: BlockKind = BlockKind::new("free PHP page", State::Freed);
const DOUBTFUL: BlockKind = BlockKind::new("PHP block", State::Unknown);

struct Chunk<'a> {
    space: AddressSpace<'a>,
    start: VirtAddr,
    heap: VirtAddr,
    /// The word for each page. A bitmap of the pages in use lies just before them.
    page_map: VirtAddr,
}

impl<'a> Chunk<'a> {
    fn around(space: AddressSpace<'a>, address: VirtAddr) -> Option<Self> {
        let start = VirtAddr(address.0 & !(CHUNK_SIZE - 1));
        let heap = VirtAddr(space.word(start).filter(|it| it % CHUNK_SIZE == HEAP_AT)?);
        // All chunks have the same layout, and in each the map starts with the header's own page.
        let header: [u8; MAX_HEADER] = space.array(heap - HEAP_AT)?;
        let mut offsets = (HEAP_AT as usize + 8 * BINS.len()..MAX_HEADER).step_by(8);
        let map_at = offsets.find(|&at| header.u32_at(at) == Some(LARGE_RUN | 1))?;
        Some(Self {
            space,
            start,
            heap,
            page_map: start + map_at as u64,
        })
    }

    fn is_in_use(&self, page: u64) -> Option<bool> {
        let [bits] = self.space.array(self.page_map - PAGES / 8 + page / 8)?;
        Some(bits >> (page % 8) & 1 == 1)
    }

    /// The block around an address, and its bin. The address must be in a small run, or in the first
    /// page of a large one.
    fn block(&self, address: VirtAddr) -> Option<(Range<VirtAddr>, Option<usize>)> {
        let page = (address - self.start) / PAGE_SIZE;
        let info = self.space.u32(self.page_map + 4 * page)?;
        if info & SMALL_RUN == 0 {
            let end = address.page() + u64::from(info & 0x3ff) * PAGE_SIZE;
            return (info & LARGE_RUN != 0).then_some((address.page()..end, None));
        }
        let bin = info as usize & 31;
        let pages_before = if info & LARGE_RUN == 0 {
            0
        } else {
            info >> 16 & 0x1ff
        };
        let run = address.page() - u64::from(pages_before) * PAGE_SIZE;
        let (size, pages) = *BINS.get(bin)?;
        let start = address - (address - run) % size;
        Some((
            start..(start + size).min(run + pages * PAGE_SIZE),
            Some(bin),
        ))
    }

    /// Only the first page of a large run has a valid word, so the runs are walked from the start.
    fn large_run_around(&self, address: VirtAddr) -> Option<Range<VirtAddr>> {
        let mut at = self.start;
        while at <= address {
            let is_in_use = self.is_in_use((at - self.start) / PAGE_SIZE)?;
            at = match self.block(at).filter(|_| is_in_use) {
                Some((run, None)) if run.contains(&address) => return Some(run),
                Some((run, None)) => run.end.max(at + PAGE_SIZE),
                _ => at + PAGE_SIZE,
            };
        }
        None
    }

    fn is_slot(&self, link: u64, bin: usize) -> bool {
        let start = VirtAddr(link & !(CHUNK_SIZE - 1));
        let page_map = start + (self.page_map - self.start);
        let found = Self {
            start,
            page_map,
            ..*self
        }
        .block(VirtAddr(link));
        found.is_some_and(|(slot, its_bin)| slot.start.0 == link && its_bin == Some(bin))
    }

    fn free_slots(&self, bin: usize) -> Option<Vec<u64>> {
        // The heap's array of free lists moves from version to version. It is where each word is null
        // or a slot of its own bin.
        let header: [u8; MAX_HEADER] = self.space.array(self.heap)?;
        let words = Vec::from_iter(
            header
                .as_chunks()
                .0
                .iter()
                .map(|&it| u64::from_le_bytes(it)),
        );
        let fits = |lists: &&[u64]| {
            lists.iter().any(|&it| it != 0)
                && (lists.iter().zip(0..)).all(|(&it, bin)| it == 0 || self.is_slot(it, bin))
        };
        let first = words.windows(BINS.len()).find(fits)?[bin];
        chain(first, 0, |link| {
            self.is_slot(link, bin)
                .then(|| self.space.word(VirtAddr(link)))?
        })
    }

    fn describe(&self, address: VirtAddr) -> Option<Block> {
        if !self.is_in_use((address - self.start) / PAGE_SIZE)? {
            return Some(Block::new(
                address.page()..address.page() + PAGE_SIZE,
                &FREE_PAGE,
            ));
        } else if let Some(run) = self.large_run_around(address) {
            return Some(Block::new(run, &IN_USE));
        }
        let (slot, bin) = self.block(address)?;
        let kind = match self.free_slots(bin?) {
            // The end of a run may be too short for a slot.
            _ if slot.end - slot.start < BINS[bin?].0 => &FREE,
            Some(free) if free.contains(&slot.start.0) => &FREE,
            Some(_) => &IN_USE,
            None => &DOUBTFUL,
        };
        Some(Block::new(slot, kind))
    }
}

pub(super) struct PhpHeap<'a>(pub AddressSpace<'a>);

impl Pools for PhpHeap<'_> {
    fn block_at(&self, address: VirtAddr) -> Lookup {
        let Some(chunk) = Chunk::around(self.0, address) else {
            return without_header(&self.0, address, CHUNK_SIZE);
        };
        let doubtful = || Block::new(address.page()..address.page() + PAGE_SIZE, &DOUBTFUL);
        Lookup::Inside(chunk.describe(address).unwrap_or_else(doubtful))
    }
}

/// The block that is passed to `efree` or `erealloc`. A huge one has a mapping of its own, and gives `None`.
pub(super) fn block(space: &AddressSpace, pointer: VirtAddr) -> Option<HeapBlock> {
    (!pointer.0.is_multiple_of(CHUNK_SIZE)).then_some(())?;
    let (Range { start, end }, _) = Chunk::around(*space, pointer)?.block(pointer)?;
    Some(HeapBlock {
        extent: start.0..end.0,
        links: [start.0..(start + 8).0, (end - 8).0..end.0],
    })
}

/// All the memory of a heap, which PHP drops at the end of each request.
pub(super) fn chunks(space: &AddressSpace, heap: VirtAddr) -> Option<Vec<HeapBlock>> {
    let first = Chunk::around(*space, heap)?.start;
    let next = |chunk| space.word(VirtAddr(chunk) + 8);
    let all = chain(next(first.0)?, first.0, next)?
        .into_iter()
        .map(VirtAddr)
        .chain([first]);
    Some(
        all.map(|it| HeapBlock::new(it + PAGE_SIZE..it + CHUNK_SIZE))
            .collect(),
    )
}

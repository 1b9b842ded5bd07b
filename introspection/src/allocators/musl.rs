//! musl's `malloc` since version 1.2.1, which is called mallocng.
//!
//! Memory is divided into *groups* of up to 32 slots of one size. Each group starts with a pointer to
//! its `struct meta`, which lies in the `brk` area, points back, and says which slots are free.

use std::ops::Range;

use linger_records::State;

use super::{Allocator, Block, BlockKind, HeapBlock, MAX_SCANNED_PAGES, ProcessMap};
use crate::VirtAddr;
use crate::bytes::Bytes;
use crate::linux::collections::chain;
use crate::machine::PAGE_SIZE;
use crate::paging::AddressSpace;

const UNIT: u64 = 16;
/// The last bytes of each slot hold the header of the next.
const HEADER: u64 = 4;
/// The size of each class, in units.
const CLASSES: [u64; 48] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15, 18, 20, 25, 31, 36, 42, 50, 63, 72, 84, 102, 127, 146,
    170, 204, 255, 292, 340, 409, 511, 584, 682, 818, 1023, 1169, 1364, 1637, 2047, 2340, 2730,
    3276, 4095, 4680, 5460, 6552, 8191,
];
const META_SIZE: u64 = 40;
/// A page of `struct meta` starts with a check word, the next such page and this count.
const AREA_HEADER: u64 = 24;
const METAS_IN_AREA: u64 = (PAGE_SIZE - AREA_HEADER) / META_SIZE;

const IN_USE: BlockKind = BlockKind::new("slot", State::Live);
const FREE: BlockKind = BlockKind::new("free slot", State::Freed);

struct Group {
    start: VirtAddr,
    slots: u64,
    stride: u64,
    free_mask: u32,
}

impl Group {
    fn of(space: &AddressSpace, meta: VirtAddr) -> Option<Self> {
        let bytes: [u8; META_SIZE as usize] = space.array(meta)?;
        let (start, bits) = (VirtAddr(bytes.u64_at(16)?), bytes.u64_at(32)?);
        (space.word(start)? == meta.0).then_some(())?;
        let (last, class, mapped_pages) = (bits & 31, bits >> 6 & 63, bits >> 12);
        Some(Self {
            start,
            slots: last + 1,
            stride: match (last, mapped_pages) {
                (0, 1..0x1_0000_0000) => mapped_pages * PAGE_SIZE - UNIT,
                _ => UNIT * CLASSES.get(class as usize)?,
            },
            free_mask: bytes.u32_at(24)? | bytes.u32_at(28)?,
        })
    }

    fn slot(&self, index: u64) -> Block {
        let pointer = self.start + UNIT + index * self.stride;
        Block {
            pointer,
            extent: pointer - HEADER..pointer + self.stride - HEADER,
            kind: match self.free_mask >> index & 1 {
                0 => &IN_USE,
                _ => &FREE,
            },
        }
    }
}

pub(super) struct Musl;

impl Allocator for Musl {
    fn block_in_use(&self, space: &AddressSpace, pointer: VirtAddr) -> Option<HeapBlock> {
        let header: [u8; 8] = space.array(pointer - 8)?;
        let (index, units) = match header[4] {
            0 => (header[5] & 31, header.u16_at(6)?.into()),
            _ => (header[5] & 31, header.u32_at(0)?),
        };
        let start = pointer - UNIT * u64::from(units) - UNIT;
        let group = Group::of(space, VirtAddr(space.word(start)?))?;
        let slot = group.slot(index.into());
        let is_consistent = group.start == start && slot.extent.contains(&pointer);
        (is_consistent && slot.kind == &IN_USE).then(|| HeapBlock::new(pointer..slot.extent.end))
    }

    fn arena_blocks(&self, space: &AddressSpace, map: &ProcessMap) -> Option<Vec<Block>> {
        let is_area = |page| space.u32(VirtAddr(page) + 16) == Some(METAS_IN_AREA as u32);
        // A guard page comes first.
        let pages = (map.brk.start.page().0..map.brk.end.0).step_by(PAGE_SIZE as usize);
        let first = pages.take(3).find(|&page| is_area(page))?;
        let areas = chain(first, 0, |page| {
            is_area(page).then(|| space.word(VirtAddr(page) + 8))?
        })?;
        let metas = (areas.into_iter().take(MAX_SCANNED_PAGES / 64))
            .flat_map(|area| (0..METAS_IN_AREA).map(move |index| (area, index)))
            .map(|(area, index)| VirtAddr(area) + AREA_HEADER + index * META_SIZE);
        let mut groups = Vec::from_iter(metas.filter_map(|meta| Group::of(space, meta)));
        groups.sort_unstable_by_key(|group| group.start);
        // A small group lies in a slot of a larger one, and then that slot is no block itself.
        let holds_group = |slot: &Range<VirtAddr>| {
            let next = groups.get(groups.partition_point(|it| it.start < slot.start));
            next.is_some_and(|it| it.start < slot.end)
        };
        let slots = (groups.iter()).flat_map(|group| (0..group.slots).map(|it| group.slot(it)));
        let mut blocks = Vec::from_iter(slots.filter(|slot| !holds_group(&slot.extent)));
        blocks.sort_unstable_by_key(|block| block.extent.start);
        (!groups.is_empty()).then_some(blocks)
    }
}

//! The blocks of an allocator that linger follows call by call, and whose structures it never reads.

use std::collections::BTreeMap;
use std::ops::Range;

use linger_records::State;

use super::Pools;
use crate::VirtAddr;
use crate::allocators::{Block, BlockKind, Lookup};

const IN_USE: BlockKind = BlockKind::new("block", State::Live);
const FREE: BlockKind = BlockKind::new("free block", State::Freed);

#[derive(Clone, Copy)]
struct Entry {
    end: u64,
    pool: u64,
    is_in_use: bool,
}

/// The blocks that one process has been given, by their start. No two overlap.
#[derive(Clone, Default)]
pub struct FollowedBlocks(BTreeMap<u64, Entry>);

impl FollowedBlocks {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// What is left of the blocks that the new one overlaps is free.
    pub fn allocate(&mut self, extent: Range<u64>, pool: u64) {
        let end = extent.end.max(extent.start.saturating_add(1));
        while let Some((&start, &old)) =
            (self.0.range(..end).next_back()).filter(|it| it.1.end > extent.start)
        {
            self.0.remove(&start);
            for rest in [start..extent.start, end..old.end]
                .into_iter()
                .filter(|it| !it.is_empty())
            {
                let (end, is_in_use) = (rest.end, false);
                self.0.insert(
                    rest.start,
                    Entry {
                        end,
                        is_in_use,
                        ..old
                    },
                );
            }
        }
        let is_in_use = true;
        self.0.insert(
            extent.start,
            Entry {
                end,
                pool,
                is_in_use,
            },
        );
    }

    /// Gives the block's extent and its pool, or `None` if no block is known to start there.
    pub fn free(&mut self, start: u64) -> Option<(Range<u64>, u64)> {
        let entry = self.0.get_mut(&start)?;
        entry.is_in_use = false;
        Some((start..entry.end, entry.pool))
    }

    /// Gives a block that is in use another size.
    pub fn resize(&mut self, start: u64, size: u64) {
        if let Some(&Entry {
            pool,
            is_in_use: true,
            ..
        }) = self.0.get(&start)
        {
            self.allocate(start..start.saturating_add(size), pool);
        }
    }

    /// The extent of the block in use that starts here.
    pub fn extent(&self, start: u64) -> Option<Range<u64>> {
        let entry = self.0.get(&start).filter(|it| it.is_in_use)?;
        Some(start..entry.end)
    }

    /// Leaves a pool's blocks in no pool, since another may get its address.
    pub fn dissolve_pool(&mut self, pool: u64) {
        let entries = self.0.values_mut().filter(|it| it.pool == pool);
        entries.for_each(|entry| entry.pool = 0);
    }

    /// Forgets the blocks in use, when it is not known which of them have been freed.
    pub fn forget_used(&mut self) {
        self.0.retain(|_, entry| !entry.is_in_use);
    }

    pub fn free_pool(&mut self, pool: u64) -> Vec<Range<u64>> {
        let entries = self
            .0
            .iter_mut()
            .filter(|it| it.1.is_in_use && it.1.pool == pool);
        let free = |(&start, entry): (&u64, &mut Entry)| {
            entry.is_in_use = false;
            start..entry.end
        };
        entries.map(free).collect()
    }

    /// Where the first block after `address` starts.
    pub fn next_start(&self, address: u64) -> Option<u64> {
        Some(*self.0.range(address.checked_add(1)?..).next()?.0)
    }
}

impl Pools for FollowedBlocks {
    fn block_at(&self, address: VirtAddr) -> Lookup {
        match self.0.range(..=address.0).next_back() {
            Some((&start, entry)) if address.0 < entry.end => {
                let kind = if entry.is_in_use { &IN_USE } else { &FREE };
                Lookup::Inside(Block::new(VirtAddr(start)..VirtAddr(entry.end), kind))
            }
            _ => Lookup::Outside {
                next: self.next_start(address.0).map(VirtAddr),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_block_takes_only_its_own_bytes_from_the_freed_ones() {
        let mut blocks = FollowedBlocks::default();
        blocks.allocate(10..50, 1);
        blocks.allocate(50..60, 2);
        assert_eq!(blocks.free_pool(1), [Range { start: 10, end: 50 }]);
        blocks.allocate(20..30, 1);
        let state = |address| match blocks.block_at(VirtAddr(address)) {
            Lookup::Inside(block) => Some(block.kind.state),
            Lookup::Outside { .. } => None,
        };
        let (live, freed) = (Some(State::Live), Some(State::Freed));
        assert_eq!(
            [9, 19, 20, 29, 30, 50, 60].map(state),
            [None, freed, live, live, freed, live, None]
        );
        assert_eq!(
            (blocks.free(50), blocks.free(51)),
            (Some((50..60, 2)), None)
        );
    }
}

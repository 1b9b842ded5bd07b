//! The pools of the Apache Portable Runtime 1.x (memory/unix/apr_pools.c), and its buckets.
//!
//! A pool is a ring of *nodes*, each of which is filled from its start. Nothing is freed by itself:
//! the whole pool is cleared or destroyed, and its nodes go to an allocator's free lists.

use std::ops::Range;

use linger_records::State;
use rustc_hash::FxHashSet;

use super::{Pools, words_in};
use crate::VirtAddr;
use crate::allocators::{Block, BlockKind, HeapBlock, Lookup};
use crate::linux::collections::chain;
use crate::machine::PAGE_SIZE;
use crate::paging::AddressSpace;

const MAX_POOLS: usize = 1 << 14;
const MAX_NODES: usize = 1 << 18;

// The offsets of members of `apr_memnode_t`, whose first is `next`.
const NODE_FIRST_AVAILABLE: u64 = 24;
const NODE_END: u64 = 32;
const NODE_HEADER: u64 = 40;
// Those of `apr_pool_t`, whose first is `parent`.
const POOL_CHILD: u64 = 8;
const POOL_SIBLING: u64 = 16;
const POOL_CLEANUPS: u64 = 32;
const POOL_ALLOCATOR: u64 = 48;
const POOL_OWN_NODE: u64 = 96;
// Those of `apr_allocator_t`.
const FREE_LISTS: u64 = 40;
const FREE_LIST_COUNT: u64 = 20;
// Those of `apr_bucket_alloc_t`, whose first is `pool`.
const BUCKETS_FREE_LIST: u64 = 16;
/// The header before a bucket's memory starts with the size of both, and ends with `next`.
const BUCKET_HEADER: u64 = 32;
const LARGEST_BUCKET: u64 = 1 << 32;

const IN_USE: BlockKind = BlockKind::new("APR pool's node", State::Live);
const CLEARED: BlockKind = BlockKind::new("unused end of an APR pool's node", State::Freed);
const FREE_NODE: BlockKind = BlockKind::new("free APR node", State::Freed);
const FREE_BUCKET: BlockKind = BlockKind::new("free APR bucket", State::Freed);

#[derive(Clone, Copy)]
struct Reader<'s, 'a>(&'s AddressSpace<'a>);

impl Reader<'_, '_> {
    fn get(self, object: VirtAddr, offset: u64) -> Option<VirtAddr> {
        self.0.word(object + offset).map(VirtAddr)
    }

    /// Follows the member at `offset` from `first` until it is `end`.
    fn list(self, first: VirtAddr, end: VirtAddr, offset: u64) -> Option<Vec<VirtAddr>> {
        let links = chain(first.0, end.0, |link| self.0.word(VirtAddr(link) + offset))?;
        Some(links.into_iter().map(VirtAddr).collect())
    }

    /// A pool lies at the start of its own first node.
    fn is_pool(self, pool: VirtAddr) -> bool {
        pool.0 > NODE_HEADER && self.get(pool, POOL_OWN_NODE) == Some(pool - NODE_HEADER)
    }

    /// A pool and all its descendants.
    fn family(self, pool: VirtAddr) -> Option<Vec<VirtAddr>> {
        let (mut pools, mut done) = (vec![pool], 0);
        while let Some(&pool) = pools.get(done) {
            (self.is_pool(pool) && pools.len() <= MAX_POOLS).then_some(())?;
            pools.extend(self.list(self.get(pool, POOL_CHILD)?, VirtAddr(0), POOL_SIBLING)?);
            done += 1;
        }
        Some(pools)
    }

    /// The part of a node that has been handed out, and the node's end.
    fn node(self, node: VirtAddr) -> Option<(Range<VirtAddr>, VirtAddr)> {
        let (available, end) = (
            self.get(node, NODE_FIRST_AVAILABLE)?,
            self.get(node, NODE_END)?,
        );
        let fits = (node + NODE_HEADER..=end).contains(&available);
        (fits && (end - node).is_multiple_of(PAGE_SIZE))
            .then_some((node + NODE_HEADER..available, end))
    }

    fn nodes(self, pool: VirtAddr) -> Option<Vec<(Range<VirtAddr>, VirtAddr)>> {
        let own = pool - NODE_HEADER;
        let ring = self.list(self.get(own, 0)?, own, 0)?;
        ring.into_iter()
            .chain([own])
            .map(|node| self.node(node))
            .collect()
    }

    fn bucket(self, header: VirtAddr) -> Option<Range<VirtAddr>> {
        let size = self.0.word(header)?;
        (BUCKET_HEADER..LARGEST_BUCKET)
            .contains(&size)
            .then(|| header + BUCKET_HEADER..header + size)
    }

    /// A bucket allocator registers a cleanup with its pool, which is the only way to find it.
    fn free_buckets(self, pool: VirtAddr) -> Option<Vec<Range<VirtAddr>>> {
        let cleanups = self.list(self.get(pool, POOL_CLEANUPS)?, VirtAddr(0), 0)?;
        let lists = cleanups.into_iter().filter_map(|cleanup| {
            let buckets = self
                .get(cleanup, 8)
                .filter(|&it| self.get(it, 0) == Some(pool))?;
            let free = self.list(
                self.get(buckets, BUCKETS_FREE_LIST)?,
                VirtAddr(0),
                BUCKET_HEADER - 8,
            )?;
            Some(
                free.into_iter()
                    .filter(move |&it| self.get(it, 8) == Some(buckets)),
            )
        });
        Some(
            lists
                .flatten()
                .filter_map(|header| self.bucket(header))
                .collect(),
        )
    }

    fn blocks(self, root: VirtAddr) -> Option<Vec<Block>> {
        let (mut blocks, mut allocators) = (Vec::new(), FxHashSet::default());
        for pool in self.family(root)? {
            for (used, end) in self.nodes(pool)? {
                blocks.extend([
                    Block::new(used.end..end, &CLEARED),
                    Block::new(used, &IN_USE),
                ]);
            }
            blocks.extend(
                self.free_buckets(pool)?
                    .into_iter()
                    .map(|it| Block::new(it, &FREE_BUCKET)),
            );
            let allocator = self.get(pool, POOL_ALLOCATOR)?;
            for index in (0..FREE_LIST_COUNT).take_while({
                let is_new = allocators.insert(allocator);
                move |_| is_new
            }) {
                for node in
                    self.list(self.get(allocator, FREE_LISTS + 8 * index)?, VirtAddr(0), 0)?
                {
                    blocks.push(Block::new(
                        node + NODE_HEADER..self.node(node)?.1,
                        &FREE_NODE,
                    ));
                }
            }
            (blocks.len() <= MAX_NODES).then_some(())?;
        }
        blocks.retain(|block| !block.extent.is_empty());
        blocks.sort_unstable_by_key(|block| block.extent.start);
        Some(blocks)
    }
}

pub(super) struct AprPools(Vec<Block>);

impl AprPools {
    /// Finds the root of all pools among the library's `variables`. Gives `None` if the pools cannot be
    /// read, as in the middle of an update.
    pub fn find(space: &AddressSpace, variables: &Range<VirtAddr>) -> Option<Self> {
        let reader = Reader(space);
        let is_root =
            |&pool: &VirtAddr| reader.is_pool(pool) && reader.get(pool, 0) == Some(VirtAddr(0));
        match words_in(space, variables).find(is_root) {
            Some(root) => reader.blocks(root).map(Self),
            None => None,
        }
    }
}

impl Pools for AprPools {
    fn block_at(&self, address: VirtAddr) -> Lookup {
        Lookup::among(&self.0, address)
    }
}

/// All that a pool and its descendants have handed out.
pub(super) fn contents(space: &AddressSpace, pool: VirtAddr) -> Option<Vec<HeapBlock>> {
    let (reader, mut blocks) = (Reader(space), Vec::new());
    for pool in reader.family(pool)? {
        blocks.extend(
            reader
                .nodes(pool)?
                .into_iter()
                .map(|(used, _)| HeapBlock::new(used)),
        );
        (blocks.len() <= MAX_NODES).then_some(())?;
    }
    Some(blocks)
}

/// The memory that is passed to `apr_bucket_free`.
pub(super) fn bucket(space: &AddressSpace, pointer: VirtAddr) -> Option<HeapBlock> {
    Reader(space)
        .bucket(pointer - BUCKET_HEADER)
        .map(HeapBlock::new)
}

/// The list of nodes that is passed to `apr_allocator_free`, as when a bucket allocator ends.
pub(super) fn nodes(space: &AddressSpace, first: VirtAddr) -> Option<Vec<HeapBlock>> {
    let reader = Reader(space);
    let whole = |node| Some(HeapBlock::new(node + NODE_HEADER..reader.node(node)?.1));
    reader
        .list(first, VirtAddr(0), 0)?
        .into_iter()
        .map(whole)
        .collect()
}

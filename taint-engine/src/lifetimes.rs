//! Measures how long each byte written to a heap stays in memory. It does not use taint.
//!
//! Three spans start when a byte is first written after its allocation (see docs/lifetimes.md).
//! Arrays of three in this module hold them in this order:
//!
//! ```text
//! first write ---- last read ---- free ---- overwritten
//! |---- ideal -----|
//! |---- secure -------------------|
//! |---- natural ----------------------------|
//! ```
//!
//! Heap blocks are identified by process and virtual address. Bytes are identified by physical
//! address, so that they can still be followed after their page has gone back to the kernel.

use std::collections::BTreeMap;
use std::ops::Range;

use linger_records::Tally;
use rustc_hash::FxHashMap;

use crate::PAGE;

/// Identifies the code that allocated a block. The caller assigns the numbers.
pub type AllocationSite = u32;
/// A process ID and a virtual address in that process.
pub type Address = (u32, u64);

struct HeapBlock {
    site: AllocationSite,
    size: u64,
    freed_ns: Option<u64>,
    /// The number of written bytes that still refer to this block. A freed block is kept until this
    /// reaches zero.
    bytes: u64,
}

/// A byte that was written in a heap block, and has not been overwritten since the block was freed.
#[derive(Clone, Copy, PartialEq, Eq)]
struct WrittenByte {
    block: u32,
    written_ns: u64,
    read_ns: u64,
}

struct HeapPage {
    written: [Option<WrittenByte>; PAGE],
    occupied: usize,
}

/// Records allocations, frees, reads and writes. Once a byte is overwritten it is added to the
/// totals and forgotten, so memory use depends on the size of the heap and not on the length of the
/// run.
///
/// Every method that takes a physical address and a size requires the range to lie within one page.
#[derive(Default)]
pub struct Ledger {
    blocks: FxHashMap<u32, HeapBlock>,
    next_block: u32,
    live: BTreeMap<Address, u32>,
    pages: FxHashMap<u64, Box<HeapPage>>,
    tallies: FxHashMap<AllocationSite, Tally>,
    /// For each span, a histogram of bytes by the bit length of the span in nanoseconds.
    spread: [Vec<u64>; 3],
}

/// Splits a physical range into a page number and offsets within that page.
fn split(physical: u64, size: usize) -> (u64, Range<usize>) {
    let offset = physical as usize % PAGE;
    (physical / PAGE as u64, offset..offset + size)
}

impl Ledger {
    pub fn has_page(&self, physical: u64) -> bool {
        self.pages.contains_key(&(physical / PAGE as u64))
    }

    pub fn size_of(&self, start: Address) -> Option<u64> {
        Some(self.blocks[self.live.get(&start)?].size)
    }

    /// Returns the start and size of each live block in these processes.
    pub fn blocks_of(&self, processes: std::ops::RangeInclusive<u32>) -> Vec<(Address, u64)> {
        let blocks = (self.live).range((*processes.start(), 0)..=(*processes.end(), u64::MAX));
        blocks
            .map(|(&start, id)| (start, self.blocks[id].size))
            .collect()
    }

    /// Records an allocation. When one allocator function calls another, the same block is reported
    /// twice, and the later report, from the outer function, replaces the earlier one.
    pub fn allocate(&mut self, start: Address, size: u64, site: AllocationSite, ns: u64) {
        if let Some(inner) = self
            .live
            .get(&start)
            .map(|id| &self.blocks[id])
            .filter(|it| it.bytes == 0)
        {
            self.tallies.entry(inner.site).or_default().allocated -= inner.size;
        }
        self.free(start, ns);
        self.tallies.entry(site).or_default().allocated += size;
        while self.blocks.contains_key(&self.next_block) {
            self.next_block = self.next_block.wrapping_add(1);
        }
        let block = HeapBlock {
            site,
            size,
            freed_ns: None,
            bytes: 0,
        };
        self.blocks.insert(self.next_block, block);
        self.live.insert(start, self.next_block);
    }

    pub fn free(&mut self, start: Address, ns: u64) {
        let Some(id) = self.live.remove(&start) else {
            return;
        };
        let block = self.blocks.get_mut(&id).expect("a live block is kept");
        block.freed_ns = Some(ns);
        if block.bytes == 0 {
            self.blocks.remove(&id);
        }
    }

    /// Records a read. Reading a freed block does not extend the ideal span.
    pub fn read(&mut self, physical: u64, size: usize, ns: u64) {
        let (page, bytes) = split(physical, size);
        let written = self
            .pages
            .get_mut(&page)
            .into_iter()
            .flat_map(|it| &mut it.written[bytes.clone()]);
        for byte in written
            .flatten()
            .filter(|it| self.blocks[&it.block].freed_ns.is_none())
        {
            byte.read_ns = ns;
        }
    }

    /// Records a write, which ends the spans of any freed bytes and starts those of any live bytes
    /// that had not been written. `through` returns the virtual address that was written, or `None`
    /// if no measured process made the write.
    pub fn write(
        &mut self,
        physical: u64,
        size: usize,
        ns: u64,
        through: impl FnOnce() -> Option<Address>,
    ) {
        let (number, bytes) = split(physical, size);
        let mut is_all_live = false;
        if let Some(mut page) = self.pages.remove(&number) {
            let is_freed =
                |ledger: &Self, byte: &WrittenByte| ledger.blocks[&byte.block].freed_ns.is_some();
            for same in page.written[bytes.clone()].chunk_by_mut(|a, b| a == b) {
                if let Some(byte) = same[0].filter(|it| is_freed(self, it)) {
                    self.end(byte, same.len() as u64, ns, true);
                    page.occupied -= same.len();
                    same.fill(None);
                }
            }
            is_all_live = page.written[bytes.clone()].iter().all(Option::is_some);
            self.pages
                .extend((page.occupied > 0).then_some((number, page)));
        }
        if let Some(address) = (!is_all_live).then(through).flatten() {
            self.begin(number, bytes, address, ns);
        }
    }

    /// Starts following those of `bytes`, in page `number`, that lie in a live block.
    fn begin(&mut self, number: u64, bytes: Range<usize>, (pid, address): Address, ns: u64) {
        let end = address.saturating_add(bytes.len() as u64);
        for (&(_, start), &id) in self.live.range((pid, 0)..(pid, end)).rev() {
            let block = self.blocks.get_mut(&id).expect("a live block is kept");
            let within = start.max(address)..start.saturating_add(block.size).min(end);
            if !within.is_empty() {
                let blank = || {
                    Box::new(HeapPage {
                        written: [None; PAGE],
                        occupied: 0,
                    })
                };
                let page = self.pages.entry(number).or_insert_with(blank);
                let written = &mut page.written[bytes.start + (within.start - address) as usize..];
                for byte in (written.iter_mut().take(within.count())).filter(|it| it.is_none()) {
                    *byte = Some(WrittenByte {
                        block: id,
                        written_ns: ns,
                        read_ns: ns,
                    });
                    (block.bytes, page.occupied) = (block.bytes + 1, page.occupied + 1);
                }
            }
            if start <= address {
                break;
            }
        }
    }

    /// Adds the spans of `bytes` bytes, which all have the history `byte`, to the totals.
    fn end(&mut self, byte: WrittenByte, bytes: u64, ns: u64, is_overwritten: bool) {
        let block = self
            .blocks
            .get_mut(&byte.block)
            .expect("a block is kept while any byte refers to it");
        let tally = self.tallies.entry(block.site).or_default();
        tally.written += bytes;
        tally.freed += bytes * u64::from(block.freed_ns.is_some());
        tally.overwritten += bytes * u64::from(is_overwritten);
        let ends = [byte.read_ns, block.freed_ns.unwrap_or(ns), ns];
        let have_ended = [true, block.freed_ns.is_some(), is_overwritten];
        let figures = tally.sums.iter_mut().zip(&mut self.spread);
        for ((end, has_ended), (sums, spread)) in ends.into_iter().zip(have_ended).zip(figures) {
            let span = end.saturating_sub(byte.written_ns);
            sums[0] += bytes as f64 * span as f64;
            sums[1] += bytes as f64 * (span as f64).powi(2);
            let bucket = (u64::BITS - span.leading_zeros()) as usize;
            spread.resize(spread.len().max(bucket + 1), 0);
            spread[bucket] += bytes * u64::from(has_ended);
        }
        block.bytes -= bytes;
        if block.bytes == 0 && block.freed_ns.is_some() {
            self.blocks.remove(&byte.block);
        }
    }

    /// Yields the state of each byte: `Some(true)` if it holds a live block's data, `Some(false)`
    /// if it holds a freed block's data, and `None` if it holds neither.
    pub fn states(&self, physical: u64, size: usize) -> impl Iterator<Item = Option<bool>> {
        let (page, bytes) = split(physical, size);
        let page = self.pages.get(&page);
        bytes.map(move |at| Some(self.blocks[&page?.written[at]?.block].freed_ns.is_none()))
    }

    /// Counts the *holes* in one physical part of the live block at `start`: the bytes that still
    /// hold a freed block's data. Call this when the block's process ends, or the run does.
    pub fn count_holes(&mut self, start: Address, physical: u64, size: usize) {
        let holes = self
            .states(physical, size)
            .filter(|&it| it == Some(false))
            .count();
        let site = self.blocks[&self.live[&start]].site;
        self.tallies.entry(site).or_default().holes += holes as u64;
    }

    /// Ends the measurement at `ns`, which also cuts off any unfinished span. Returns the totals of
    /// each allocation site, sorted by site, and the histogram of each span.
    pub fn close(mut self, ns: u64) -> (Vec<(AllocationSite, Tally)>, [Vec<u64>; 3]) {
        for (_, page) in BTreeMap::from_iter(std::mem::take(&mut self.pages)) {
            for same in page.written.chunk_by(|a, b| a == b) {
                same[0]
                    .into_iter()
                    .for_each(|byte| self.end(byte, same.len() as u64, ns, false));
            }
        }
        (
            BTreeMap::from_iter(self.tallies).into_iter().collect(),
            self.spread,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Address = (7, 0x1000);

    #[test]
    fn each_span_ends_at_its_own_event() {
        let mut ledger = Ledger::default();
        ledger.allocate(START, 12, 0, 0);
        for ns in [100, 150] {
            ledger.write(0x5000, 16, ns, || Some(START));
        }
        ledger.read(0x5000, 16, 200);
        ledger.free(START, 400);
        ledger.read(0x5000, 16, 500);
        ledger.allocate(START, 12, 1, 600);
        ledger.write(0x5000, 6, 900, || None);
        ledger.count_holes(START, 0x5000, 12);

        let (sites, spread) = ledger.close(1100);
        let (old, new) = (&sites[0].1, &sites[1].1);
        assert_eq!(
            [old.allocated, old.written, old.freed, old.overwritten],
            [12, 12, 12, 6]
        );
        assert_eq!(
            old.spans(),
            [[100.0, 0.0], [300.0, 0.0], [900.0, 100.0]].map(Some)
        );
        assert_eq!((new.holes, new.spans()[0]), (6, None));
        assert_eq!(spread.each_ref().map(Vec::len), [8, 10, 11]);
        assert_eq!(spread.map(|it| it.iter().sum::<u64>()), [12, 12, 6]);
    }

    #[test]
    fn memory_follows_the_heap_and_not_the_run() {
        let mut ledger = Ledger::default();
        for ns in 0..10_000 {
            ledger.allocate(START, 8, 0, ns);
            ledger.write(0x5000, 8, ns, || Some(START));
            ledger.free(START, ns);
        }
        assert_eq!((ledger.blocks.len(), ledger.pages.len()), (1, 1));
        ledger.write(0x5000, 8, 10_000, || None);
        assert!(ledger.blocks.is_empty() && ledger.pages.is_empty());
    }
}

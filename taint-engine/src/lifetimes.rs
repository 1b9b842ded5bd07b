//! Follows each byte of a heap from its first write to its overwriting.
//!
//! Blocks are known by process and virtual address, and bytes by physical address, so a byte is
//! still followed when its page has gone back to the kernel.

use std::collections::BTreeMap;
use std::ops::Range;

use linger_records::Tally;
use rustc_hash::FxHashMap;

use crate::PAGE;

/// Where a block was allocated. The caller numbers them.
pub type Site = u32;
/// A process, and an address in it.
pub type Address = (u32, u64);

struct Block {
    site: Site,
    size: u64,
    freed_ns: Option<u64>,
    /// How many cells name it.
    bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Cell {
    block: u32,
    written_ns: u64,
    read_ns: u64,
}

struct Page {
    cells: [Option<Cell>; PAGE],
    occupied: usize,
}

/// It holds the live blocks and the bytes that are not yet overwritten, and only sums of the rest.
#[derive(Default)]
pub struct Ledger {
    blocks: FxHashMap<u32, Block>,
    next_block: u32,
    live: BTreeMap<Address, u32>,
    pages: FxHashMap<u64, Box<Page>>,
    tallies: FxHashMap<Site, Tally>,
    spread: [Vec<u64>; 3],
}

/// A page's number, and bytes within it.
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

    /// The start and size of each live block of these processes.
    pub fn blocks_of(&self, processes: std::ops::RangeInclusive<u32>) -> Vec<(Address, u64)> {
        let blocks = (self.live).range((*processes.start(), 0)..=(*processes.end(), u64::MAX));
        blocks
            .map(|(&start, id)| (start, self.blocks[id].size))
            .collect()
    }

    /// An allocator that calls another reports a block twice, and the outer call has the last word.
    pub fn allocate(&mut self, start: Address, size: u64, site: Site, ns: u64) {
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
        let block = Block {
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

    /// Within one page, like all that take a physical address.
    pub fn read(&mut self, physical: u64, size: usize, ns: u64) {
        let (page, bytes) = split(physical, size);
        let cells = self
            .pages
            .get_mut(&page)
            .into_iter()
            .flat_map(|it| &mut it.cells[bytes.clone()]);
        for cell in cells
            .flatten()
            .filter(|it| self.blocks[&it.block].freed_ns.is_none())
        {
            cell.read_ns = ns;
        }
    }

    /// `through` gives the address by which a process wrote, if one did.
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
                |ledger: &Self, cell: &Cell| ledger.blocks[&cell.block].freed_ns.is_some();
            for same in page.cells[bytes.clone()].chunk_by_mut(|a, b| a == b) {
                if let Some(cell) = same[0].filter(|it| is_freed(self, it)) {
                    self.end(cell, same.len() as u64, ns, true);
                    page.occupied -= same.len();
                    same.fill(None);
                }
            }
            is_all_live = page.cells[bytes.clone()].iter().all(Option::is_some);
            self.pages
                .extend((page.occupied > 0).then_some((number, page)));
        }
        if let Some(address) = (!is_all_live).then(through).flatten() {
            self.begin(number, bytes, address, ns);
        }
    }

    fn begin(&mut self, number: u64, bytes: Range<usize>, (pid, address): Address, ns: u64) {
        let end = address.saturating_add(bytes.len() as u64);
        for (&(_, start), &id) in self.live.range((pid, 0)..(pid, end)).rev() {
            let block = self.blocks.get_mut(&id).expect("a live block is kept");
            let within = start.max(address)..start.saturating_add(block.size).min(end);
            if !within.is_empty() {
                let blank = || {
                    Box::new(Page {
                        cells: [None; PAGE],
                        occupied: 0,
                    })
                };
                let page = self.pages.entry(number).or_insert_with(blank);
                let cells = &mut page.cells[bytes.start + (within.start - address) as usize..];
                for cell in (cells.iter_mut().take(within.count())).filter(|it| it.is_none()) {
                    *cell = Some(Cell {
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

    fn end(&mut self, cell: Cell, bytes: u64, ns: u64, is_overwritten: bool) {
        let block = self
            .blocks
            .get_mut(&cell.block)
            .expect("a cell's block is kept");
        let tally = self.tallies.entry(block.site).or_default();
        tally.written += bytes;
        tally.freed += bytes * u64::from(block.freed_ns.is_some());
        tally.overwritten += bytes * u64::from(is_overwritten);
        let ends = [cell.read_ns, block.freed_ns.unwrap_or(ns), ns];
        let have_ended = [true, block.freed_ns.is_some(), is_overwritten];
        let figures = tally.sums.iter_mut().zip(&mut self.spread);
        for ((end, has_ended), (sums, spread)) in ends.into_iter().zip(have_ended).zip(figures) {
            let span = end.saturating_sub(cell.written_ns);
            sums[0] += bytes as f64 * span as f64;
            sums[1] += bytes as f64 * (span as f64).powi(2);
            let bucket = (u64::BITS - span.leading_zeros()) as usize;
            spread.resize(spread.len().max(bucket + 1), 0);
            spread[bucket] += bytes * u64::from(has_ended);
        }
        block.bytes -= bytes;
        if block.bytes == 0 && block.freed_ns.is_some() {
            self.blocks.remove(&cell.block);
        }
    }

    /// For each byte, whether a live block has written it; `None` if it holds nothing.
    pub fn states(&self, physical: u64, size: usize) -> impl Iterator<Item = Option<bool>> {
        let (page, bytes) = split(physical, size);
        let page = self.pages.get(&page);
        bytes.map(move |at| Some(self.blocks[&page?.cells[at]?.block].freed_ns.is_none()))
    }

    /// For a part of the live block at `start`, when it is last seen.
    pub fn count_holes(&mut self, start: Address, physical: u64, size: usize) {
        let holes = self
            .states(physical, size)
            .filter(|&it| it == Some(false))
            .count();
        let site = self.blocks[&self.live[&start]].site;
        self.tallies.entry(site).or_default().holes += holes as u64;
    }

    /// A span that has not ended counts up to `ns`. Gives the sites in order, and the spread.
    pub fn close(mut self, ns: u64) -> (Vec<(Site, Tally)>, [Vec<u64>; 3]) {
        for (_, page) in BTreeMap::from_iter(std::mem::take(&mut self.pages)) {
            for same in page.cells.chunk_by(|a, b| a == b) {
                same[0]
                    .into_iter()
                    .for_each(|cell| self.end(cell, same.len() as u64, ns, false));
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

//! Maps each tainted byte to the flow that last wrote it.
//!
//! A load uses this map to learn which flows it reads, and a snapshot uses it to find the writers
//! of a row. Each page is stored as runs of bytes with the same writer, since copies are mostly
//! contiguous.

use std::ops::Range;

use linger_records::FlowId;
use rustc_hash::FxHashMap;

use crate::PAGE;

/// The address of a byte in RAM, on a disk or in a device. The caller assigns the `space` numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub space: u8,
    pub address: u64,
}

impl Location {
    pub fn plus(self, bytes: usize) -> Self {
        let address = self.address + bytes as u64;
        Self { address, ..self }
    }

    pub fn page(self) -> Self {
        let address = self.address - self.offset() as u64;
        Self { address, ..self }
    }

    fn offset(self) -> usize {
        self.address as usize % PAGE
    }

    /// Splits the `size` bytes that start here at page boundaries. The ranges are offsets from
    /// here.
    pub fn by_page(self, size: usize) -> impl Iterator<Item = Range<usize>> {
        let mut start = 0;
        std::iter::from_fn(move || {
            let end = size.min(start + PAGE - self.plus(start).offset());
            (start < size).then(|| std::mem::replace(&mut start, end)..end)
        })
    }
}

/// Consecutive bytes of a page that have the same last writer.
#[derive(Clone, Copy)]
struct WriterRun {
    start: u16,
    end: u16,
    flow: FlowId,
}

impl WriterRun {
    fn range(self) -> Range<usize> {
        self.start.into()..self.end.into()
    }
}

#[derive(Default)]
struct PageWriters {
    /// The runs are sorted and do not overlap.
    runs: Vec<WriterRun>,
    /// The flow that is reported for tainted bytes outside every run, which unlogged stores wrote.
    sample: Option<FlowId>,
}

impl PageWriters {
    /// Returns the indices of the runs that overlap `bytes`.
    fn overlapping(&self, bytes: &Range<usize>) -> Range<usize> {
        let first = (self.runs).partition_point(|run| run.range().end <= bytes.start);
        let rest = self.runs[first..].iter();
        first..first + rest.take_while(|run| run.range().start < bytes.end).count()
    }
}

/// Only pages that hold taint have an entry, and each run takes eight bytes.
#[derive(Default)]
pub(super) struct LastWriters(FxHashMap<Location, PageWriters>);

impl LastWriters {
    pub fn read(&self, start: Location, tags: &[u8], flows: &mut [Option<FlowId>]) {
        for part in start.by_page(flows.len()) {
            let (start, tags) = (start.plus(part.start), &tags[part.clone()]);
            let (flows, first) = (&mut flows[part], start.offset());
            let Some(page) = self.0.get(&start.page()) else {
                flows.fill(None);
                continue;
            };
            for (flow, &tag) in flows.iter_mut().zip(tags) {
                *flow = page.sample.filter(|_| tag != 0);
            }
            let bytes = first..first + flows.len();
            for run in &page.runs[page.overlapping(&bytes)] {
                let shared = overlap(&run.range(), &bytes);
                flows[shared.start - first..shared.end - first].fill(Some(run.flow));
            }
        }
    }

    pub fn pages(&self) -> impl Iterator<Item = Location> {
        self.0.keys().copied()
    }

    pub fn runs(&self, page: Location) -> Vec<(Range<usize>, FlowId)> {
        let runs = self.0.get(&page).into_iter().flat_map(|page| &page.runs);
        runs.map(|run| (run.range(), run.flow)).collect()
    }

    pub fn sample(&self, page: Location) -> Option<FlowId> {
        self.0.get(&page)?.sample
    }

    /// Sets the sample of `page`, and returns the previous one.
    pub fn set_sample(&mut self, page: Location, flow: Option<FlowId>) -> Option<FlowId> {
        let known = self.0.entry(page).or_default();
        let old = std::mem::replace(&mut known.sample, flow);
        if flow.is_none() && known.runs.is_empty() {
            self.0.remove(&page);
        }
        old
    }

    /// Makes `flow` the last writer of `size` bytes within one page, or erases them if it is
    /// `None`. Calls `lost` with each previous writer and the number of bytes that it loses.
    pub fn replace(
        &mut self,
        start: Location,
        size: usize,
        flow: Option<FlowId>,
        mut lost: impl FnMut(FlowId, usize),
    ) {
        let page = match flow {
            Some(_) => self.0.entry(start.page()).or_default(),
            None => match self.0.get_mut(&start.page()) {
                Some(page) => page,
                None => return,
            },
        };
        let bytes = start.offset()..start.offset() + size;
        // Include the adjacent runs, so that they can be joined to the new one.
        let near = page.overlapping(&(bytes.start.saturating_sub(1)..bytes.end + 1));
        let old = &page.runs[near.clone()];
        for run in old {
            let count = overlap(&run.range(), &bytes).len();
            if count > 0 {
                lost(run.flow, count);
            }
        }

        let (from, to) = (bytes.start as u16, bytes.end as u16);
        let run = |start, end, flow| (start < end).then_some(WriterRun { start, end, flow });
        let mut new = [
            old.first().and_then(|it| run(it.start, from, it.flow)),
            flow.and_then(|flow| run(from, to, flow)),
            old.last().and_then(|it| run(to, it.end, it.flow)),
        ];
        for at in 0..2 {
            if let [Some(left), Some(right)] = &mut new[at..at + 2]
                && left.flow == right.flow
            {
                right.start = left.start;
                new[at] = None;
            }
        }
        page.runs.splice(near, new.into_iter().flatten());
        if page.runs.is_empty() && page.sample.is_none() {
            self.0.remove(&start.page());
        }
    }
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

//! The copy that last wrote each tainted byte.

use linger_records::FlowId;
use rustc_hash::FxHashMap;

const PAGE: usize = 4096;
const NOBODY: FlowId = FlowId::MAX;

/// A byte of RAM, of a disk or of a device. The caller numbers these spaces.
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

    pub(super) fn page(self) -> Self {
        let address = self.address - self.offset() as u64;
        Self { address, ..self }
    }

    fn offset(self) -> usize {
        self.address as usize % PAGE
    }

    /// Cuts `size` bytes from here at page boundaries, into ranges that count from here.
    pub fn by_page(self, size: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
        let mut start = 0;
        std::iter::from_fn(move || {
            let end = size.min(start + PAGE - self.plus(start).offset());
            (start < size).then(|| std::mem::replace(&mut start, end)..end)
        })
    }
}

/// Only a page that has held taint takes memory.
#[derive(Default)]
pub(super) struct LastWriters(FxHashMap<Location, Box<[FlowId]>>);

impl LastWriters {
    pub fn read(&self, start: Location, flows: &mut [Option<FlowId>]) {
        for part in start.by_page(flows.len()) {
            let (start, flows) = (start.plus(part.start), &mut flows[part]);
            match self.0.get(&start.page()) {
                None => flows.fill(None),
                Some(page) => {
                    for (flow, &writer) in flows.iter_mut().zip(&page[start.offset()..]) {
                        *flow = (writer != NOBODY).then_some(writer);
                    }
                }
            }
        }
    }

    /// Within one page. Tells `lost` each earlier writer, with a count of bytes.
    pub fn replace(
        &mut self,
        start: Location,
        size: usize,
        flow: Option<FlowId>,
        mut lost: impl FnMut(FlowId, usize),
    ) {
        let page = match flow {
            Some(_) => (self.0.entry(start.page())).or_insert_with(|| vec![NOBODY; PAGE].into()),
            None => match self.0.get_mut(&start.page()) {
                Some(page) => page,
                None => return,
            },
        };
        let writers = &mut page[start.offset()..][..size];
        for same in writers.chunk_by(|a, b| a == b) {
            if same[0] != NOBODY {
                lost(same[0], same.len());
            }
        }
        writers.fill(flow.unwrap_or(NOBODY));
        if flow.is_none() && size == PAGE {
            self.0.remove(&start);
        }
    }
}

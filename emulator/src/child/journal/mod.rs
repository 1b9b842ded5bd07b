//! Keeps the flow log as the guest runs, with Linux's names for writers and holders.

mod export;
mod faults;
mod program;
mod registers;
mod spaces;

use std::ops::Range;
use std::sync::Arc;

use linger_introspection::{
    ContextId, Contexts, Kernel, LastWrite, PhysAddr, Task, Tenancies, Tenancy, VirtAddr,
};
use linger_records::FlowId;
use linger_taint_engine::flows::{Act, Author, Entry, Loads, Location, Log, Route, WIDEST};
use linger_taint_engine::tag;
use rustc_hash::{FxHashMap, FxHashSet};

use super::abi::Position;
use super::disk::Disk;
use super::qemu::Board;
pub use program::Release;
use registers::Watched;
use spaces::{Actor, code_author};
pub use spaces::{Device, Space};

/// An instruction under way.
#[derive(Clone, Copy)]
pub struct Moment<'a> {
    pub board: &'a Board,
    pub root_disk: &'a Disk,
    pub position: Position,
}

/// Part of an access: where it lies, if that keeps tags, and its virtual address and size.
pub type Part = (Option<Location>, u64, usize);

/// Offsets within one page that have one last writer.
pub type WriterRun = (Range<usize>, Option<FlowId>);

pub struct Journal {
    log: Log<Tenancy>,
    loads: Loads,
    pub contexts: Contexts,
    pub tenancies: Tenancies,
    watched: Vec<Watched>,
    /// The call that first gave back the memory of a flow.
    releases: FxHashMap<FlowId, ContextId>,
    /// The flows of each row of the snapshots so far, and whether it is readable.
    cited: Vec<(Vec<FlowId>, bool)>,
    faults: Vec<faults::NotedFault>,
}

impl Journal {
    pub fn new(kernel: &Arc<Kernel>) -> Self {
        Self {
            log: Log::default(),
            loads: Loads::default(),
            contexts: Contexts::new(Arc::clone(kernel)),
            tenancies: Tenancies::new(Arc::clone(kernel)),
            watched: Vec::new(),
            releases: FxHashMap::default(),
            cited: Vec::new(),
            faults: Vec::new(),
        }
    }

    /// The CPU reads a value with these `tags`, not all clean.
    pub fn load(&mut self, moment: Moment, route: Route, parts: &[Part], tags: &[u8]) {
        let (mut flows, mut at) = ([None; WIDEST], 0);
        for &(location, _, size) in parts {
            if let Some(location) = location {
                let part = at..at + size;
                self.log
                    .last_writers(location, &tags[part.clone()], &mut flows[part]);
            }
            at += size;
        }
        let act = self.act(moment);
        self.loads
            .record(&mut moment.board.cpu(), route, act, tags, &flows);
    }

    /// The CPU writes a value with these `tags`. Says whether the store was taken as a sample, to
    /// stand for others like it on its page.
    pub fn store(
        &mut self,
        moment: Moment,
        route: Route,
        parts: &[Part],
        tags: &[u8],
        may_sample: bool,
    ) -> bool {
        let mut parents = [None; WIDEST];
        let mut act = Act {
            ns: moment.position.ns,
            ..Act::default()
        };
        let is_tainted = tag::union(tags) != 0;
        if is_tainted {
            act = self.act(moment);
            let cpu = moment.board.cpu();
            for (at, &tag) in tags.iter().enumerate().filter(|(_, tag)| **tag != 0) {
                // One parent is enough for a word of noise.
                let is_mixed = |tag: u8| tag != 0 && !tag::is_single(tag);
                parents[at] = match at > 0 && is_mixed(tag) && is_mixed(tags[at - 1]) {
                    true => parents[at - 1],
                    false => self.loads.parent(&cpu, route.from, tag, at),
                };
            }
        }

        let is_sample = may_sample && (!is_tainted || self.log.is_busy(act.author));
        let mut at = 0;
        for &(location, vaddr, size) in parts {
            if let Some(location) = location {
                let tenancy = || match Space::of(location) {
                    Space::Ram => {
                        let cpu = moment.board.state(moment.position.pc);
                        let physical = PhysAddr(location.address);
                        (self.tenancies).take(moment.board, &cpu, physical, VirtAddr(vaddr))
                    }
                    _ => Tenancy::default(),
                };
                let (place, part) = ((location, VirtAddr(vaddr).page().0), at..at + size);
                if is_sample && is_tainted {
                    let parent = parents.iter().find_map(|&parent| parent);
                    self.log.sample(act, place, tags, parent, tenancy);
                } else {
                    (self.log).write(act, place, &tags[part.clone()], &parents[part], tenancy);
                }
            }
            at += size;
        }
        is_sample
    }

    /// The secret enters the machine at `to`, or a device writes clean bytes there.
    pub fn enter(&mut self, device: Device, ns: u64, to: Location, tags: &[u8]) {
        let (author, parents) = (device as Author, vec![None; tags.len()]);
        (self.log).write(
            Act { author, ns },
            (to, 0),
            tags,
            &parents,
            Tenancy::default,
        );
    }

    /// A disk's controller copies bytes with these `tags`.
    pub fn transfer(
        &mut self,
        device: Device,
        (board, ns): (&Board, u64),
        (from, to): (Location, Location),
        tags: &[u8],
    ) {
        const PAGE: usize = 4096;
        let author = device as Author;
        let mut parents = [None; PAGE];
        for part in to.by_page(tags.len()) {
            let (from, to, tags) = (from.plus(part.start), to.plus(part.start), &tags[part]);
            if tag::union(tags) == 0 {
                self.log.erase(to, tags.len(), ns);
                continue;
            }
            let parents = &mut parents[..tags.len()];
            self.log.last_writers(from, tags, parents);
            let tenancy = || match Space::of(to) {
                Space::Ram => (self.tenancies).take_for_device(board, PhysAddr(to.address)),
                _ => Tenancy::default(),
            };
            (self.log).write(Act { author, ns }, (to, 0), tags, parents, tenancy);
        }
    }

    pub fn erase(&mut self, start: Location, size: usize, ns: u64) {
        self.log.erase(start, size, ns);
    }

    pub fn settle(&mut self, page: Location, tags: &[u8], was_written: bool, ns: u64) {
        self.log.settle(page, tags, was_written, ns);
    }

    pub fn end_sample_if_clean(&mut self, page: Location, tags: &[u8], ns: u64) {
        self.log.end_sample_if_clean(page, tags, ns);
    }

    /// Of bytes within one page.
    pub fn last_writers(&self, start: Location, tags: &[u8]) -> Vec<Option<FlowId>> {
        let mut flows = vec![None; tags.len()];
        self.log.last_writers(start, tags, &mut flows);
        flows
    }

    /// Expands only one page at a time, as `tags` may be those of all RAM.
    pub fn writer_runs(&self, start: Location, tags: &[u8]) -> impl Iterator<Item = WriterRun> {
        start.by_page(tags.len()).flat_map(move |page| {
            let mut at = page.start;
            let writers = self.last_writers(start.plus(at), &tags[page]);
            Vec::from_iter(writers.chunk_by(|a, b| a == b).map(|run| {
                at += run.len();
                (at - run.len()..at, run[0])
            }))
        })
    }

    /// The different flows that wrote these bytes, the latest first.
    pub fn latest_first(&self, start: Location, tags: &[u8]) -> Vec<FlowId> {
        let writers = self.writer_runs(start, tags).filter_map(|(_, flow)| flow);
        let mut flows = Vec::from_iter(FxHashSet::from_iter(writers));
        flows.sort_unstable_by_key(|&id| std::cmp::Reverse((self.entry(id).last_written_ns, id)));
        flows
    }

    /// `None` for a copy past the log's budget.
    pub fn last_write(&self, id: FlowId) -> Option<LastWrite> {
        let entry = self.entry(id);
        Some(LastWrite {
            tenancy: entry.note?,
            task: self.task(entry.author),
            start: (!entry.is_folded).then_some(PhysAddr(entry.start.address)),
        })
    }

    fn entry(&self, id: FlowId) -> &Entry<Tenancy> {
        &self.log.entries()[id as usize]
    }

    fn task(&self, author: Author) -> Option<Task> {
        match Actor::of(author) {
            Actor::Code(context) => self.contexts.get(context).task,
            Actor::Device(_) => None,
        }
    }

    fn act(&mut self, moment: Moment) -> Act {
        Act {
            author: code_author(self.context(moment)),
            ns: moment.position.ns,
        }
    }

    pub fn context(&mut self, moment: Moment) -> ContextId {
        let cpu = moment.board.state(moment.position.pc);
        self.contexts.take(moment.board, moment.root_disk, &cpu)
    }
}

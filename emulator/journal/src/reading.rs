//! Answers questions about what the journal has recorded so far.

use std::ops::Range;

use linger_introspection::{Context, LastWrite, PhysAddr, Task, Tenancy, VirtAddr};
use linger_records::Binary;
use linger_records::FlowId;
use linger_taint_engine::flows::{Author, Location, LoggedFlow};
use linger_taint_engine::offset::Offset;
use rustc_hash::FxHashSet;

use crate::journal::Journal;
use crate::spaces::{Actor, Space};

/// A range of offsets, within one page, whose bytes were all last written by the same flow.
pub type WriterRun = (Range<usize>, Option<FlowId>);

impl Journal {
    /// Gives the flow that last wrote each of these bytes, which must lie within one page.
    pub fn last_writers(&self, start: Location, tags: &[u8]) -> Vec<Option<FlowId>> {
        let mut flows = vec![None; tags.len()];
        self.log.last_writers(start, tags, &mut flows);
        flows
    }

    /// Tells whether the secret is so long that its bytes need offsets besides their tags.
    pub fn keeps_offsets(&self) -> bool {
        self.log.keeps_offsets()
    }

    /// Gives the offsets of `size` bytes in a long secret. For a short one, it gives none.
    pub fn offsets(&self, start: Location, size: usize) -> Vec<Offset> {
        let mut offsets = vec![Offset::UNKNOWN; if self.keeps_offsets() { size } else { 0 }];
        self.read_offsets(start, &mut offsets);
        Vec::from_iter(offsets.into_iter().map(|it| self.marked_if_lost(it)))
    }

    /// Gives the offset of one byte in a long secret. No page may have a permit.
    pub fn settled_offset(&self, at: Location) -> Offset {
        let mut offset = [Offset::UNKNOWN];
        self.log.offsets(at, &mut offset);
        self.marked_if_lost(offset[0])
    }

    fn marked_if_lost(&self, offset: Offset) -> Offset {
        match self.has_been_incomplete {
            true => offset.or_lost(),
            false => offset,
        }
    }

    pub(crate) fn read_offsets(&self, start: Location, offsets: &mut [Offset]) {
        self.log.offsets(start, offsets);
        // A store that went unrecorded may have put other bytes here.
        if self.loads.is_incomplete() {
            offsets.iter_mut().for_each(|it| *it = it.doubted());
        }
    }

    /// Works through one page at a time, because `tags` may be those of all RAM.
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

    /// Gives the different flows that wrote these bytes, the latest first.
    pub fn latest_first(&self, start: Location, tags: &[u8]) -> Vec<FlowId> {
        let writers = self.writer_runs(start, tags).filter_map(|(_, flow)| flow);
        let mut flows = Vec::from_iter(FxHashSet::from_iter(writers));
        flows.sort_unstable_by_key(|&id| std::cmp::Reverse((self.entry(id).last_written_ns, id)));
        flows
    }

    /// Tells who made a copy, and what its page was used for. That is not known for a copy which was
    /// made after the log had reached its size limit. For a page that the kernel has moved, this
    /// describes the write before the move.
    pub fn last_write(&self, id: FlowId) -> Option<LastWrite> {
        let (entry, home) = (self.entry(id), self.home(id));
        Some(LastWrite {
            tenancy: home.note?,
            task: self.task(home.author),
            start: (!entry.is_folded).then_some(PhysAddr(entry.start.address)),
        })
    }

    /// Gives the start of each page that may hold taint, in no order.
    pub fn tainted_pages(&self) -> impl Iterator<Item = Location> {
        self.log.tainted_pages()
    }

    /// When a flow wrote its latest bytes.
    pub fn last_written_ns(&self, id: FlowId) -> u64 {
        self.entry(id).last_written_ns
    }

    /// When the last of a flow's bytes was overwritten, if that has happened.
    pub fn overwritten_ns(&self, id: FlowId) -> Option<u64> {
        self.entry(id).overwritten_ns
    }

    /// Counts the writes that came after the log had reached its size limit.
    pub fn writes_past_budget(&self) -> u64 {
        self.log.writes_past_budget()
    }

    /// Tells whether a copy may have been in the memory of one of these processes. A copy in
    /// anonymous memory whose process is not known counts, since it cannot be ruled out.
    pub fn was_in_memory_of(&self, flow: FlowId, processes: &FxHashSet<u32>) -> bool {
        let note = self.home(flow).note;
        note.is_some_and(Tenancy::is_anonymous)
            || self.is_own_copy_of(flow, processes)
                && !note.is_some_and(Tenancy::is_mapped_disk_file)
    }

    /// Gives the flow that the kernel has copied, if this flow is a relocation.
    pub fn original_of(&self, flow: FlowId) -> Option<FlowId> {
        (self.entry(flow).parent).filter(|_| self.relocations.has(flow))
    }

    /// Tells whether the bytes that these flows wrote at `place` only stayed behind when the kernel
    /// moved their page. The caller must make sure that no process maps the place.
    pub fn is_abandoned(&self, place: Location, flows: &[FlowId]) -> bool {
        let latest = flows.iter().map(|&id| self.entry(id).last_written_ns).max();
        latest.is_some_and(|ns| self.relocations.moves.is_abandoned(place.page(), ns))
    }

    /// Gives the process that made a copy, if it made it into memory that may be its own.
    pub fn process_of(&self, flow: FlowId) -> Option<u32> {
        let home = self.home(flow);
        let is_own =
            Space::of(home.start) == Space::Ram && home.note.is_none_or(Tenancy::may_be_writers);
        Some(self.task(home.author).filter(|_| is_own)?.pid)
    }

    /// The programs and libraries on the call stacks that have loaded or stored taint.
    pub fn binaries(&self) -> Vec<Binary> {
        let addresses = self.tainted_contexts().flat_map(|it| it.stack.iter());
        self.contexts.objects().binaries(addresses.copied())
    }

    fn tainted_contexts(&self) -> impl Iterator<Item = &Context> {
        let contexts = self.contexts.all().zip(&self.has_touched_taint);
        contexts.filter_map(|(context, has_touched)| has_touched.then_some(context))
    }

    /// Tells whether taint was ever in the memory or the registers of one of these processes.
    pub fn has_reached(&self, processes: &FxHashSet<u32>) -> bool {
        let mut in_user_mode = self
            .tainted_contexts()
            .filter(|it| !VirtAddr(it.pc).is_kernel());
        let mut flows = 0..self.log.entries().len() as FlowId;
        in_user_mode.any(|it| it.task.is_some_and(|task| processes.contains(&task.pid)))
            || flows.any(|flow| self.is_own_copy_of(flow, processes))
    }

    fn is_own_copy_of(&self, flow: FlowId, processes: &FxHashSet<u32>) -> bool {
        (self.process_of(flow)).is_some_and(|pid| processes.contains(&pid))
    }

    fn home(&self, flow: FlowId) -> &LoggedFlow<Tenancy> {
        self.entry(self.relocations.home_of(flow))
    }

    pub(crate) fn entry(&self, id: FlowId) -> &LoggedFlow<Tenancy> {
        &self.log.entries()[id as usize]
    }

    fn task(&self, author: Author) -> Option<Task> {
        match Actor::of(author) {
            Actor::Code(context) => self.contexts.get(context).task,
            Actor::Device(_) => None,
        }
    }
}

//! Measures the lifetimes of a process's heap, by watching its allocator and every access.

use std::collections::BTreeMap;
use std::ops::Range;

use linger_introspection::{CpuState, Namer, Observer, VirtAddr};
use linger_records::{Frame, Lifetimes, Tally};
use linger_taint_engine::lifetimes::{Ledger, Site};

use super::frees::by_page;
use super::memory::Access;
use super::qemu::Span;
use super::session::Session;

/// The parts of their names that tell functions which only allocate for their callers.
const WRAPPERS: [&str; 7] = [
    "alloc",
    "Alloc",
    "memalign",
    "operator new",
    "strdup",
    "strndup",
    "memdup",
];

/// What a function of the allocator takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Size,
    CountAndSize,
    AlignmentAndSize,
    /// It returns the block through its first argument.
    PosixMemalign,
    BlockAndSize,
    Free,
}

pub const ALLOCATOR: [(&str, Call); 8] = [
    ("malloc", Call::Size),
    ("valloc", Call::Size),
    ("calloc", Call::CountAndSize),
    ("memalign", Call::AlignmentAndSize),
    ("aligned_alloc", Call::AlignmentAndSize),
    ("posix_memalign", Call::PosixMemalign),
    ("realloc", Call::BlockAndSize),
    ("free", Call::Free),
];

/// A call that has not returned its block yet.
pub struct Allocation {
    size: u64,
    site: Site,
    result_at: Option<u64>,
    /// The offsets that `realloc` carries over.
    kept: Vec<Range<u64>>,
}

pub struct Heap {
    pub process: String,
    ledger: Ledger,
}

impl Heap {
    pub fn of(process: &str) -> Self {
        Self {
            process: process.to_owned(),
            ledger: Ledger::default(),
        }
    }
}

impl Session {
    fn with_ledger<T>(&self, work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
        (self.heap.borrow_mut().as_mut()).map(|heap| work(&mut heap.ledger))
    }

    /// Each part of a block that is in RAM: its offset, its physical address and its size.
    fn parts_of(
        &self,
        translate: impl Fn(u64) -> Option<u64>,
        start: u64,
        size: u64,
    ) -> Vec<(u64, u64, usize)> {
        // The guest chooses the size.
        let size = size.min(u64::from(self.hardware.memory_mib) << 22);
        let parts = by_page(start, size);
        (parts.filter_map(|(at, size)| Some((at - start, translate(at)?, size)))).collect()
    }

    pub fn is_heap_page(&self, vaddr: u64, physical: u64) -> bool {
        let Some(heap) = &*self.heap.borrow() else {
            return false;
        };
        let is_its_own = || {
            let observer = self.observer(0);
            observer
                .task()?
                .name
                .is(&heap.process)
                .then(|| observer.may_be_heap(vaddr))?
        };
        heap.ledger.has_page(physical) || !VirtAddr(vaddr).is_kernel() && is_its_own() == Some(true)
    }

    pub fn note_heap_access(&self, access: &Access, is_store: bool) {
        self.with_ledger(|ledger| {
            for (piece, within) in access.parts() {
                let vaddr = access.vaddr.wrapping_add(within.start as u64);
                let (was_known, is_users) = (
                    ledger.has_page(piece.physical),
                    !VirtAddr(vaddr).is_kernel(),
                );
                let Some(ram) = piece.ram.filter(|_| was_known || is_store && is_users) else {
                    continue;
                };
                let ns = self.qemu.position_at(access.site).ns;
                let through = || is_users.then(|| Some((self.observer(0).task()?.pid, vaddr)))?;
                match is_store {
                    true => ledger.write(piece.physical, piece.size, ns, through),
                    false => ledger.read(piece.physical, piece.size, ns),
                }
                if !was_known && ledger.has_page(piece.physical) {
                    ram.probe(self.qemu);
                }
            }
        });
    }

    /// By something other than the CPU.
    pub fn note_heap_overwritten(&self, ram: Span) {
        self.with_ledger(|ledger| {
            for part in ram.by_page() {
                let physical = self.board.locate(&part).map(|it| it.address);
                physical.inspect(|&it| ledger.write(it, part.len(), self.qemu.now_ns(), || None));
            }
        });
    }

    /// `None` if its return says nothing more.
    pub fn enter_allocator(
        &self,
        call: Call,
        observer: &Observer,
        site: usize,
    ) -> Option<Allocation> {
        let [first, second, third] =
            [CpuState::RDI, CpuState::RSI, CpuState::RDX].map(|it| observer.cpu.registers[it]);
        let (pid, position) = (observer.task()?.pid, self.qemu.position_at(site));
        let mut kept = Vec::new();
        if call == Call::BlockAndSize {
            kept = self
                .written_parts(observer, (pid, first))
                .unwrap_or_default();
        }
        if matches!(call, Call::Free | Call::BlockAndSize) {
            self.with_ledger(|ledger| ledger.free((pid, first), position.ns));
        }
        let size = match call {
            Call::Size => first,
            Call::CountAndSize => first.checked_mul(second)?,
            Call::AlignmentAndSize | Call::BlockAndSize => second,
            Call::PosixMemalign => third,
            Call::Free => return None,
        };
        Some(Allocation {
            size,
            site: self.at(position, |moment| self.journal.borrow_mut().context(moment)),
            result_at: (call == Call::PosixMemalign).then_some(first),
            kept,
        })
    }

    fn written_parts(&self, observer: &Observer, block: (u32, u64)) -> Option<Vec<Range<u64>>> {
        self.with_ledger(|ledger| {
            let translate = |at| Some(observer.translate(at)?.0);
            let mut written: Vec<Range<u64>> = Vec::new();
            for (offset, physical, size) in
                self.parts_of(translate, block.1, ledger.size_of(block)?)
            {
                let states = (offset..).zip(ledger.states(physical, size));
                for (at, _) in states.filter(|(_, state)| *state == Some(true)) {
                    match written.last_mut().filter(|last| last.end == at) {
                        Some(last) => last.end += 1,
                        None => written.push(at..at + 1),
                    }
                }
            }
            Some(written)
        })?
    }

    pub fn leave_allocator(
        &self,
        allocation: Allocation,
        observer: &Observer,
        site: usize,
    ) -> Option<()> {
        let start = match (allocation.result_at, observer.cpu.registers[CpuState::RAX]) {
            (None, start) => start,
            (Some(address), error) if error as u32 == 0 => observer.word(address)?,
            _ => 0,
        };
        let (pid, ns) = (observer.task()?.pid, self.qemu.position_at(site).ns);
        (start != 0).then_some(())?;
        self.with_ledger(|ledger| {
            ledger.allocate((pid, start), allocation.size, allocation.site, ns);
            for kept in allocation
                .kept
                .iter()
                .filter(|it| it.start < allocation.size)
            {
                let (first, size) = (
                    start.wrapping_add(kept.start),
                    kept.end.min(allocation.size) - kept.start,
                );
                for (vaddr, ram) in self.pages_of(observer, first, size) {
                    let Some((ram, at)) = ram.and_then(|it| Some((it, self.board.locate(&it)?)))
                    else {
                        continue;
                    };
                    let was_known = ledger.has_page(at.address);
                    ledger.write(at.address, ram.len(), ns, || Some((pid, vaddr)));
                    (!was_known).then(|| ram.probe(self.qemu));
                }
            }
        })
    }

    fn count_holes(&self, ledger: &mut Ledger, observer: &Observer, pid: u32) {
        let translator = observer.translator_of(pid);
        for (start, size) in ledger.blocks_of(pid..=pid) {
            for (_, physical, size) in self.parts_of(|at| Some(translator(at)?.0), start.1, size) {
                ledger.count_holes(start, physical, size);
            }
        }
    }

    /// All that a process holds is freed as it exits, or runs another program.
    pub fn end_heap(&self, observer: &Observer, pid: u32) {
        self.with_ledger(|ledger| {
            let blocks = ledger.blocks_of(pid..=pid);
            if !blocks.is_empty() {
                self.count_holes(ledger, observer, pid);
            }
            (blocks.into_iter()).for_each(|(start, _)| ledger.free(start, self.qemu.now_ns()));
        });
    }

    /// `None` if none were asked for.
    pub fn close_heap(&self, mut namer: Namer) -> Option<Lifetimes> {
        let Heap {
            process,
            mut ledger,
        } = self.heap.try_borrow_mut().ok()?.take()?;
        let mut running = Vec::from_iter(ledger.blocks_of(0..=u32::MAX).iter().map(|it| it.0.0));
        running.dedup();
        for pid in running {
            self.count_holes(&mut ledger, &self.observer(0), pid);
        }

        let (tallies, spread) = ledger.close(self.qemu.now_ns());
        let (contexts, mut sites) = (&self.journal.borrow().contexts, BTreeMap::<_, Tally>::new());
        for (site, tally) in tallies.into_iter().filter(|(_, it)| it.allocated > 0) {
            let stack = contexts.get(site).stack.iter().skip(1);
            let mut frames = stack.flat_map(|&it| namer.frames(contexts.objects(), it));
            let caller =
                frames.find(|frame| !WRAPPERS.iter().any(|it| frame.function.contains(it)));
            sites.entry(site_name(caller)).or_default().add(&tally);
        }
        let sites = sites.into_iter().collect();
        Some(Lifetimes {
            process,
            sites,
            spread,
        })
    }
}

fn site_name(caller: Option<Frame>) -> String {
    match caller.map(|it| (it.function, it.source)) {
        Some((function, Some((file, line)))) => {
            format!(
                "{function} ({}:{line})",
                file.rsplit('/').next().unwrap_or(&file)
            )
        }
        Some((function, None)) => function,
        None => "unknown".into(),
    }
}

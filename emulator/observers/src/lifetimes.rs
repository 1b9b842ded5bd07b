//! Measures how long the bytes of a process's heap live.
//!
//! It watches the allocator's functions and every access to a page of the heap, and writes both
//! into the engine's `Ledger`, which does the arithmetic.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use linger_introspection::{
    AllocatorCall, CpuState, Inspector, Namer, PhysAddr, VirtAddr, allocator_functions,
};
use linger_records::{Frame, Lifetimes, Tally};
use linger_taint_engine::lifetimes::{AllocationSite, Ledger};

use crate::event::{Effect, Event, MemoryAccess, RamPart};
use crate::family::Family;
use crate::function_probes::{Call, FunctionProbes, Scope};
use crate::observer::{Heard, Observer};
use crate::scene::{Scene, by_page};

/// A function with one of these in its name only allocates for its caller, who is the one to name.
const WRAPPERS: [&str; 7] = [
    "alloc",
    "Alloc",
    "memalign",
    "operator new",
    "strdup",
    "strndup",
    "memdup",
];

/// A call of the allocator that has not returned its block yet.
struct Allocation {
    pid: u32,
    size: u64,
    site: AllocationSite,
    /// Where the block's address will be written, if it is not the return value.
    result_at: Option<u64>,
    /// The offsets of the written bytes that `realloc` carries over to the new block.
    carried_over: Vec<Range<u64>>,
}

pub struct HeapLifetimes {
    /// The name of the process to measure. Without one, this observer does nothing.
    process: Option<String>,
    /// The guest chooses a block's size, so no walk goes further than this into a block.
    max_block_bytes: u64,
    probes: FunctionProbes<AllocatorCall, Allocation>,
    ledger: Ledger,
}

impl HeapLifetimes {
    pub(crate) fn new(process: Option<&str>, memory_mib: u32) -> Self {
        Self {
            process: process.map(str::to_owned),
            max_block_bytes: 4 * (u64::from(memory_mib) << 20),
            probes: FunctionProbes::default(),
            ledger: Ledger::default(),
        }
    }

    /// Gives the process's name once the measurement has begun.
    fn measured(&self) -> Option<&str> {
        (self.process.as_deref()).filter(|_| !self.probes.watches.is_empty())
    }

    fn begin(&mut self, scene: &mut Scene) {
        if let Some(process) = &self.process {
            for (function, call) in allocator_functions() {
                (self.probes).add(function, Scope::Named(process.clone()), call);
            }
            scene.ask(Effect::ProbePages);
            self.probes.find_in_running(process, scene);
        }
    }

    fn reached(&mut self, scene: &mut Scene, family: &Family) -> Heard {
        for (_, allocation) in self.probes.take_returns(scene) {
            self.leave_allocator(allocation, scene);
        }
        for call in self.probes.calls(scene, family) {
            if let Some(allocation) = self.enter_allocator(call, scene) {
                self.probes.await_return(call, allocation, scene)?;
            }
        }
        Ok(())
    }

    /// Returns `None` if the call will allocate nothing.
    fn enter_allocator(&mut self, call: Call, scene: &mut Scene) -> Option<Allocation> {
        let guest = scene.inspector();
        let [first, second, third] =
            [CpuState::RDI, CpuState::RSI, CpuState::RDX].map(|it| guest.cpu.registers[it]);
        let (kind, pid) = (self.probes.watches[call.watch].purpose, call.task.pid);
        let carried_over = match kind {
            AllocatorCall::BlockAndSize => self.written_offsets(&guest, (pid, first)),
            _ => Vec::new(),
        };
        if matches!(kind, AllocatorCall::Free | AllocatorCall::BlockAndSize) {
            self.ledger.free((pid, first), scene.cpu.position.ns);
        }
        Some(Allocation {
            pid,
            size: match kind {
                AllocatorCall::Size => first,
                AllocatorCall::CountAndSize => first.checked_mul(second)?,
                AllocatorCall::AlignmentAndSize | AllocatorCall::BlockAndSize => second,
                AllocatorCall::PosixMemalign => third,
                AllocatorCall::Free => return None,
            },
            site: scene.context(),
            result_at: (kind == AllocatorCall::PosixMemalign).then_some(first),
            carried_over,
        })
    }

    /// Finds the parts of a block that have been written since it was allocated.
    fn written_offsets(&self, guest: &Inspector, block: (u32, u64)) -> Vec<Range<u64>> {
        let size = self.ledger.size_of(block).unwrap_or(0);
        let mut written: Vec<Range<u64>> = Vec::new();
        for part in self.resident_parts(|at| guest.translate(at), block.1, size) {
            let offsets = part.vaddr.0 - block.1..;
            let states = offsets.zip(self.ledger.states(part.physical.0, part.size));
            for (at, _) in states.filter(|(_, is_written)| *is_written == Some(true)) {
                match written.last_mut().filter(|last| last.end == at) {
                    Some(last) => last.end += 1,
                    None => written.push(at..at + 1),
                }
            }
        }
        written
    }

    fn resident_parts(
        &self,
        translate: impl Fn(u64) -> Option<PhysAddr>,
        start: u64,
        size: u64,
    ) -> Vec<RamPart> {
        let parts = by_page(start, size.min(self.max_block_bytes));
        Vec::from_iter(parts.filter_map(|(vaddr, size)| {
            Some(RamPart {
                vaddr: VirtAddr(vaddr),
                physical: translate(vaddr)?,
                size,
            })
        }))
    }

    fn leave_allocator(&mut self, allocation: Allocation, scene: &mut Scene) {
        let guest = scene.inspector();
        let start = match (allocation.result_at, guest.cpu.registers[CpuState::RAX]) {
            (None, start) => Some(start),
            (Some(address), error) => guest.word(address).filter(|_| error as u32 == 0),
        };
        let Some(start) = start.filter(|&start| start != 0) else {
            return;
        };
        let (pid, size) = (allocation.pid, allocation.size);
        (self.ledger).allocate((pid, start), size, allocation.site, scene.cpu.position.ns);
        for offsets in allocation.carried_over.iter().filter(|it| it.start < size) {
            let first = start.wrapping_add(offsets.start);
            for (part, _) in scene.ram_parts(first, offsets.end.min(size) - offsets.start) {
                self.write(part, || Some(pid), scene);
            }
        }
    }

    fn accessed(&mut self, access: &MemoryAccess, scene: &mut Scene) {
        for &part in access.in_ram {
            let (is_known, in_user_space) = (
                self.ledger.has_page(part.physical.0),
                !part.vaddr.is_kernel(),
            );
            if access.is_store && (is_known || in_user_space) {
                let guest = in_user_space.then(|| scene.inspector());
                self.write(part, || Some(guest.as_ref()?.task()?.pid), scene);
            } else if is_known {
                (self.ledger).read(part.physical.0, part.size, scene.cpu.position.ns);
            }
        }
    }

    /// `process` gives the id of the process in whose address space `part` lies.
    fn write(&mut self, part: RamPart, process: impl Fn() -> Option<u32>, scene: &mut Scene) {
        let (physical, ns) = (part.physical.0, scene.cpu.position.ns);
        let was_known = self.ledger.has_page(physical);
        (self.ledger).write(physical, part.size, ns, || Some((process()?, part.vaddr.0)));
        // The page must stay watched when the kernel or another process reaches it.
        if !was_known && self.ledger.has_page(physical) {
            scene.ask(Effect::ProbePage(part.physical));
        }
    }

    /// Counts the bytes of a process's blocks that still hold the data of an earlier block.
    fn count_holes(&mut self, pid: u32, guest: &Inspector) {
        let blocks = self.ledger.blocks_of(pid..=pid);
        if blocks.is_empty() {
            return;
        }
        let translate = guest.translator_of(pid);
        for (block, size) in blocks {
            for part in self.resident_parts(&translate, block.1, size) {
                self.ledger.count_holes(block, part.physical.0, part.size);
            }
        }
    }

    /// A process that exits, or runs another program, frees all its blocks at once.
    fn end_process(&mut self, pid: u32, scene: &Scene) {
        self.count_holes(pid, &scene.inspector());
        for (block, _) in self.ledger.blocks_of(pid..=pid) {
            self.ledger.free(block, scene.clock_ns);
        }
    }

    /// Ends the measurement, if there is one, and sums it up by the function that allocated.
    pub fn finish(&mut self, scene: &Scene) -> Result<Option<Lifetimes>, String> {
        let Some(process) = self.measured().map(str::to_owned) else {
            return Ok(None);
        };
        let blocks = self.ledger.blocks_of(0..=u32::MAX);
        let mut running = Vec::from_iter(blocks.iter().map(|((pid, _), _)| *pid));
        running.dedup();
        for pid in running {
            self.count_holes(pid, &scene.inspector());
        }

        let (tallies, spread) = std::mem::take(&mut self.ledger).close(scene.clock_ns);
        let (contexts, mut namer) = (
            &scene.journal.contexts,
            Namer::new(Arc::clone(scene.kernel)),
        );
        let mut sites = BTreeMap::<_, Tally>::new();
        for (site, tally) in tallies.into_iter().filter(|(_, it)| it.allocated > 0) {
            let callers = contexts.get(site).stack.iter().skip(1);
            let mut frames = callers.flat_map(|&it| namer.frames(contexts.objects(), it));
            let caller =
                frames.find(|frame| !WRAPPERS.iter().any(|it| frame.function.contains(it)));
            sites.entry(site_name(caller)).or_default().add(&tally);
        }
        if sites.is_empty() {
            return Err(format!(
                "no process named {process} was seen to call malloc; the name has no folder, and a \
                 static program needs its symbols"
            ));
        }
        Ok(Some(Lifetimes {
            process,
            sites: sites.into_iter().collect(),
            spread,
        }))
    }
}

fn site_name(caller: Option<Frame>) -> String {
    match caller.map(|it| (it.function, it.source)) {
        Some((function, Some((path, line)))) => {
            let file = path.rsplit('/').next().unwrap_or(&path);
            format!("{function} ({file}:{line})")
        }
        Some((function, None)) => function,
        None => "unknown".into(),
    }
}

impl Observer for HeapLifetimes {
    fn hear(&mut self, event: Event, scene: &mut Scene, family: &Family) -> Heard {
        match event {
            Event::StepsBegan => self.begin(scene),
            _ if self.measured().is_none() => {}
            Event::MappingCode { task, file } => {
                self.probes.find_in_mapping(task, file, scene, family);
            }
            Event::Reached => self.reached(scene, family)?,
            Event::Accessed(access) => self.accessed(access, scene),
            Event::Overwritten { start, size } => {
                self.ledger.write(start.0, size, scene.clock_ns, || None);
            }
            Event::Exiting(task) | Event::Executing(task) => self.end_process(task.pid, scene),
            _ => {}
        }
        Ok(())
    }

    fn watches_instruction(&self, pc: u64) -> bool {
        self.probes.may_stop_at(pc)
    }

    fn watches_page(&self, vaddr: u64, physical: PhysAddr, guest: &Inspector) -> bool {
        self.measured().is_some_and(|process| {
            self.ledger.has_page(physical.0)
                || !VirtAddr(vaddr).is_kernel()
                    && guest.task().is_some_and(|task| task.name.is(process))
                    && guest.may_be_heap(vaddr) == Some(true)
        })
    }

    fn watches_processes(&self) -> bool {
        self.measured().is_some()
    }
}

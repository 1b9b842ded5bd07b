//! Records copies as they are made. `reading.rs` answers questions about what was recorded.

use std::sync::Arc;

use linger_introspection::{
    ContextId, Contexts, CpuState, Kernel, PageCopy, PhysAddr, PhysicalMemory, Tenancies, Tenancy,
    VirtAddr,
};
use linger_records::{FlowId, Row};
use linger_taint_engine::flows::{Act, Author, Loads, Location, Log, Route, WIDEST};
use linger_taint_engine::offset::{self, Offset};
use linger_taint_engine::tag;

use crate::loaders::Loaders;
use crate::registers::RegisterFlows;
use crate::relocations::Relocations;
use crate::spaces::{Actor, DeviceWriter, DiskId, Space, code_author};
use crate::stopped::StoppedCpu;

/// The part of an access that lies within one page.
#[derive(Clone, Copy, Default)]
pub struct AccessPart {
    /// This is `None` for a device that keeps no tags.
    pub location: Option<Location>,
    pub vaddr: u64,
    pub size: usize,
}

/// The flows that something in the run's results refers to.
pub(crate) struct Citation {
    /// The latest writer comes first.
    pub flows: Vec<FlowId>,
    /// If this is false, the export may leave out most of the flows.
    pub needs_all: bool,
}

pub struct Journal {
    pub(crate) log: Log<Tenancy>,
    pub(crate) loads: Loads,
    /// Whether some accesses to unmixed bytes may have gone unrecorded so far.
    pub(crate) has_been_incomplete: bool,
    register_flows: RegisterFlows,
    pub(crate) loaders: Loaders,
    /// The task and the call stack of each instruction that has touched taint, or was observed.
    pub contexts: Contexts,
    /// Whether each context has loaded or stored taint. Observers take contexts for other reasons.
    pub(crate) has_touched_taint: Vec<bool>,
    pub tenancies: Tenancies,
    /// How many stores of taint to the kernel's addresses have been recorded.
    pub kernel_stores: u64,
    pub(crate) relocations: Relocations,
    pub(crate) citations: Vec<Citation>,
}

impl Journal {
    pub fn new(kernel: &Arc<Kernel>) -> Self {
        Self {
            log: Log::default(),
            loads: Loads::default(),
            has_been_incomplete: false,
            register_flows: RegisterFlows::default(),
            loaders: Loaders::default(),
            contexts: Contexts::new(Arc::clone(kernel)),
            has_touched_taint: Vec::new(),
            tenancies: Tenancies::new(Arc::clone(kernel)),
            kernel_stores: 0,
            relocations: Relocations::new(kernel),
            citations: Vec::new(),
        }
    }

    /// Says how long the secret is, or the longest of several. This must come before it enters.
    pub fn expect_secret(&mut self, length: usize) {
        if offset::is_needed_for(length) {
            self.log.keep_offsets();
        }
    }

    /// Says whether accesses to unmixed bytes may go unrecorded from here on.
    pub fn set_incomplete(&mut self, is_incomplete: bool) {
        self.has_been_incomplete |= is_incomplete;
        self.loads.set_incomplete(is_incomplete);
    }

    /// Records that the CPU reads a value with these `tags`, of which some are tainted.
    pub fn load(&mut self, cpu: &mut StoppedCpu, route: Route, parts: &[AccessPart], tags: &[u8]) {
        let act = self.act(cpu);
        let (mut flows, mut at) = ([None; WIDEST], 0);
        let mut offsets = [Offset::UNKNOWN; WIDEST];
        for part in parts {
            let bytes = at..at + part.size;
            if let Some(location) = part.location {
                self.log.offsets(location, &mut offsets[bytes.clone()]);
                (self.log).last_writers(location, &tags[bytes.clone()], &mut flows[bytes]);
            }
            at += part.size;
        }
        let offsets: &[Offset] = if self.log.keeps_offsets() {
            &offsets
        } else {
            &[]
        };
        (self.loads).record(&mut cpu.registers, route, act, (tags, offsets), &flows);
    }

    /// Records that the CPU writes a value with these `tags`.
    ///
    /// Returns true if the store was taken as a sample. It then stands for the similar stores to its
    /// page that follow, which need not be recorded.
    pub fn store(
        &mut self,
        cpu: &StoppedCpu,
        route: Route,
        parts: &[AccessPart],
        tags: &[u8],
        may_sample: bool,
    ) -> bool {
        let is_tainted = tag::union(tags) != 0;
        let (act, mut parents) = if is_tainted {
            (self.act(cpu), self.parents(cpu, route, tags))
        } else {
            // A store of clean bytes only ends other flows, so nobody needs its call stack.
            self.end_changed_register_flows(cpu);
            let (author, ns) = (Author::default(), cpu.position.ns);
            (Act { author, ns }, [None; WIDEST])
        };

        let mut offsets = match is_tainted && self.log.keeps_offsets() {
            true => (self.loads).offsets(&cpu.registers, route.from, tags, act.ns),
            false => [Offset::UNKNOWN; WIDEST],
        };

        let loader = (tags.iter().position(|&tag| tag != 0)).and_then(|at| {
            let source = || self.loads.source(&cpu.registers, route.from, tags[at], at);
            self.loaders.behind(&self.contexts, act.author, source)
        });

        let is_sample = may_sample && (!is_tainted || self.log.is_busy(act.author));
        let mut at = 0;
        for part in parts {
            let bytes = at..at + part.size;
            at = bytes.end;
            let Some(location) = part.location else {
                continue;
            };
            let (vaddr, part_tags) = (VirtAddr(part.vaddr), &tags[bytes.clone()]);
            let copy = self.note_store(cpu, act, (location, vaddr), part_tags);
            // Registers that different instructions had loaded are not folded when they are saved.
            let mut place = (location, loader.map_or(vaddr.page().0, u64::from));
            if let Some(copy) = copy {
                let (source, parents) = (Space::Ram.at(copy.source.0), &mut parents[bytes.clone()]);
                self.log.last_writers(source, part_tags, parents);
                self.read_offsets(source, &mut offsets[bytes.clone()]);
                // Blame goes to the parent, so readable bytes with different parents are not folded.
                if let Some(at) = part_tags.iter().position(|&it| tag::is_single(it)) {
                    place.1 = parents[at].map_or(0, u64::from);
                }
            }
            self.kernel_stores += u64::from(is_tainted && vaddr.is_kernel());
            let is_from_card = self.is_bounced_from_card(act, &parents[bytes.clone()]);
            let tenancy = || match Space::of(location) {
                Space::Ram => {
                    let physical = PhysAddr(location.address);
                    let tenancy = (self.tenancies).take(cpu.memory, &cpu.state(), physical, vaddr);
                    match copy.filter(|it| !it.is_move && !tenancy.may_be_writers()) {
                        Some(it) => self.tenancies.take_for_private_copy(cpu.view(), it.source),
                        None if is_from_card => tenancy.filled_by_network_card(),
                        None => tenancy,
                    }
                }
                _ => Tenancy::default(),
            };
            if is_sample && is_tainted {
                let parent = parents.iter().find_map(|&parent| parent);
                self.log.sample(act, place, tags, parent, tenancy);
            } else {
                let written = (part_tags, &offsets[bytes.clone()]);
                (self.log).write(act, place, written, &parents[bytes], tenancy);
            }
            if let Some(loader) = loader {
                self.loaders.mark(&self.log, location, part_tags, loader);
            }
            if let Some(copy) = copy {
                (self.relocations).mark(&self.log, location, part_tags, copy.is_move);
            }
        }
        is_sample
    }

    /// Whether the kernel only moves what the network card has written into a bounce buffer.
    fn is_bounced_from_card(&self, act: Act, parents: &[Option<FlowId>]) -> bool {
        // The bounce is a tail call, so only the function that unmaps or syncs may be on the stack.
        let is_of_dma = |name: &str| name.contains("swiotlb") || name.contains("dma_");
        let is_cards =
            |&flow: &FlowId| self.entry(flow).author == DeviceWriter::VirtioNet as Author;
        parents.iter().flatten().next().is_some_and(is_cards)
            && matches!(Actor::of(act.author), Actor::Code(context)
                if self.contexts.kernel_functions(context).take(3).any(is_of_dma))
    }

    /// Notes what a store means for the pages that the kernel moves. Gives the relocation that the
    /// store is a part of, if there is one.
    fn note_store(
        &mut self,
        cpu: &StoppedCpu,
        act: Act,
        (to, vaddr): (Location, VirtAddr),
        tags: &[u8],
    ) -> Option<PageCopy> {
        let copy = match Actor::of(act.author) {
            Actor::Code(id) if tag::union(tags) != 0 => {
                (self.relocations).page_copy(cpu, (&self.contexts, id), vaddr, tags)
            }
            _ => None,
        };
        let moves = &mut self.relocations.moves;
        match copy.filter(|it| it.is_move) {
            Some(it) => moves.moved(Space::Ram.at(it.source.page().0), to.page(), act.ns),
            None if vaddr.is_kernel() => moves.written_otherwise(to.page(), act.ns),
            None => moves.written_by_process(to.page(), act.ns),
        }
        copy
    }

    /// Finds the flow from which each tainted byte of a store was loaded.
    fn parents(&self, cpu: &StoppedCpu, route: Route, tags: &[u8]) -> [Option<FlowId>; WIDEST] {
        let is_mixed = |tag: u8| tag != 0 && !tag::is_single(tag);
        let mut parents = [None; WIDEST];
        for (at, &tag) in tags.iter().enumerate().filter(|(_, tag)| **tag != 0) {
            // Neighbouring mixed bytes, as in a hash, share a parent, which saves the search.
            parents[at] = match at > 0 && is_mixed(tag) && is_mixed(tags[at - 1]) {
                true => parents[at - 1],
                false => self.loads.parent(&cpu.registers, route.from, tag, at),
            };
        }
        parents
    }

    /// Records that a device writes bytes which come from outside the machine. They may be clean.
    pub fn enter(
        &mut self,
        device: DeviceWriter,
        ns: u64,
        to: Location,
        entering: (&[u8], &[Offset]),
    ) {
        let (author, parents) = (device as Author, vec![None; entering.0.len()]);
        let act = Act { author, ns };
        (self.log).write(act, (to, 0), entering, &parents, Tenancy::default);
    }

    /// Records that a device copies bytes with these `tags` from one place in the machine to another.
    pub fn transfer(
        &mut self,
        device: DeviceWriter,
        (memory, ns): (&dyn PhysicalMemory, u64),
        (from, to): (Location, Location),
        tags: &[u8],
    ) {
        const PAGE: usize = 4096;
        let author = device as Author;
        let mut parents = [None; PAGE];
        for part in to.by_page(tags.len()) {
            let (from, to, tags) = (from.plus(part.start), to.plus(part.start), &tags[part]);
            if tag::union(tags) == 0 {
                self.erase(to, tags.len(), ns);
                continue;
            }
            let parents = &mut parents[..tags.len()];
            self.log.last_writers(from, tags, parents);
            let offsets = self.offsets(from, tags.len());
            let tenancy = || match Space::of(to) {
                Space::Ram => {
                    let tenancy = (self.tenancies).take_for_device(memory, PhysAddr(to.address));
                    match Space::of(from) {
                        Space::Wire => tenancy.filled_by_network_card(),
                        _ => tenancy,
                    }
                }
                _ => Tenancy::default(),
            };
            (self.log).write(
                Act { author, ns },
                (to, 0),
                (tags, &offsets),
                parents,
                tenancy,
            );
            self.note_transfer((memory, ns), (from, to), tags);
        }
    }

    /// Notes whether a transfer within one page swaps that page out or in.
    fn note_transfer(
        &mut self,
        (memory, ns): (&dyn PhysicalMemory, u64),
        (from, to): (Location, Location),
        tags: &[u8],
    ) {
        const SWAP: Space = Space::Disk(DiskId::Swap);
        // A program may also read or write the swap disk as a file.
        let mut is_anonymous = |page: Location| {
            (self
                .tenancies
                .take_for_device(memory, PhysAddr(page.address)))
            .is_anonymous()
        };
        let moves = &mut self.relocations.moves;
        match (Space::of(from), Space::of(to)) {
            (Space::Ram, SWAP) if is_anonymous(from) => moves.moved(from.page(), to.page(), ns),
            (SWAP, Space::Ram) if is_anonymous(to) => moves.copied_back(from.page(), to.page(), ns),
            _ => return moves.written_otherwise(to.page(), ns),
        }
        self.relocations.mark(&self.log, to, tags, true);
    }

    /// Records that a program declares bytes within one page to be a secret. `first` is their offset
    /// in that secret.
    pub fn birth(
        &mut self,
        cpu: &StoppedCpu,
        (physical, vaddr): (PhysAddr, VirtAddr),
        first: usize,
        tags: &[u8],
    ) {
        let (act, source) = (self.act(cpu), Space::Birth.at(first as u64));
        let offsets = Vec::from_iter((first..first + tags.len()).map(Offset::at));
        self.enter(DeviceWriter::Birth, act.ns, source, (tags, &offsets));
        let mut parents = vec![None; tags.len()];
        self.log.last_writers(source, tags, &mut parents);
        let tenancy = || (self.tenancies).take(cpu.memory, &cpu.state(), physical, vaddr);
        let place = (Space::Ram.at(physical.0), vaddr.page().0);
        (self.log).write(act, place, (tags, &offsets), &parents, tenancy);
        self.log.erase(source, tags.len(), act.ns);
    }

    /// Records that the kernel means to replace one page with another that has the same contents.
    pub fn note_merge(&mut self, duplicate: PhysAddr, kept: PhysAddr, ns: u64) {
        let [duplicate, kept] = [duplicate, kept].map(|page| Space::Ram.at(page.0));
        self.relocations.moves.copied_back(kept, duplicate, ns);
    }

    /// Records that these bytes have become clean.
    pub fn erase(&mut self, start: Location, size: usize, ns: u64) {
        self.log.erase(start, size, ns);
        self.relocations.moves.written_otherwise(start.page(), ns);
    }

    /// Brings the log up to date with a page whose stores have gone unrecorded under a permit.
    pub fn settle(&mut self, page: Location, tags: &[u8], was_written: bool, ns: u64) {
        self.log.settle(page, tags, was_written, ns);
        if was_written && self.loads.is_incomplete() {
            self.log.doubt_offsets(page);
        }
    }

    pub fn end_sample_if_clean(&mut self, page: Location, tags: &[u8], ns: u64) {
        self.log.end_sample_if_clean(page, tags, ns);
    }

    /// Gives flows to the registers that are tainted, so that a snapshot can name their writers.
    pub fn begin_register_flows(&mut self, cpu: &StoppedCpu) {
        let loaders = (&mut self.loaders, &self.contexts);
        (self.register_flows).begin(cpu, &self.loads, loaders, &mut self.log);
    }

    /// The CPU makes way for another, and its registers keep their origins meanwhile.
    pub fn end_turn(&mut self, cpu: &StoppedCpu) {
        self.end_changed_register_flows(cpu);
        self.loads.park(cpu.index.0.into(), &cpu.registers);
    }

    /// Nothing reports a write to a register, so this is called at every opportunity.
    pub fn end_changed_register_flows(&mut self, cpu: &StoppedCpu) {
        self.register_flows.end_changed(cpu, &mut self.log);
    }

    /// Captures the task and the call stack of the instruction at which the CPU is stopped.
    pub fn context(&mut self, cpu: &StoppedCpu) -> ContextId {
        self.context_with(cpu, &cpu.state())
    }

    /// Does the same with other registers, such as those that a fault has saved.
    pub fn context_with(&mut self, cpu: &StoppedCpu, state: &CpuState) -> ContextId {
        self.end_changed_register_flows(cpu);
        self.contexts.take(cpu.memory, cpu.root_disk, state)
    }

    fn act(&mut self, cpu: &StoppedCpu) -> Act {
        let context = self.context(cpu);
        let count = self.has_touched_taint.len().max(context as usize + 1);
        self.has_touched_taint.resize(count, false);
        self.has_touched_taint[context as usize] = true;
        Act {
            author: code_author(context),
            ns: cpu.position.ns,
        }
    }

    /// Makes sure that the export will have the flows which explain these rows.
    pub fn cite_rows(&mut self, rows: &[Row]) {
        self.citations.extend(rows.iter().map(|row| Citation {
            flows: row.flows.clone(),
            needs_all: row.form.is_readable() || row.is_recoverable(),
        }));
    }

    /// Makes sure that the export will have this flow.
    pub fn cite(&mut self, flow: FlowId) {
        self.citations.push(Citation {
            flows: vec![flow],
            needs_all: true,
        });
    }
}

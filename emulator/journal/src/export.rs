//! Turns the journal into flow records at the end of a play.

use linger_introspection::{ContextId, PhysAddr, Survey, VirtAddr};
use linger_records::{Flow, FlowId, Holder, Owner, Region, Writer};
use linger_taint_engine::cpu::Layout;

use crate::journal::Journal;
use crate::names::Names;
use crate::spaces::{Actor, Space};

/// How far back a free is looked for. A page that is swapped without end has a long lineage.
const MAX_RELOCATIONS: usize = 256;

pub struct Export<'a> {
    pub journal: &'a Journal,
    /// The name of the secret that this play followed.
    pub secret: &'a str,
    pub layout: &'a Layout,
    pub survey: &'a Survey<'a>,
    /// Gives the call that first freed a flow's memory.
    pub freed_by: &'a dyn Fn(FlowId) -> Option<ContextId>,
}

impl Export<'_> {
    /// Gives the flows that are worth storing, each with the number that rows know it by.
    pub fn flows(&self, names: &mut Names) -> Vec<(FlowId, Flow)> {
        let wanted = (0..).zip(self.wanted()).filter(|(_, is_wanted)| *is_wanted);
        wanted.map(|(id, _)| (id, self.flow(id, names))).collect()
    }

    fn flow(&self, id: FlowId, names: &mut Names) -> Flow {
        let entry = self.journal.entry(id);
        let (address, holder) = self.place(id);
        Flow {
            secret: self.secret.to_owned(),
            parent: entry.parent,
            medium: Space::of(entry.start).medium(),
            address,
            length: entry.length,
            positions: entry.positions(),
            has_unknown_positions: entry.has_unknown_positions,
            is_mixed: entry.is_mixed,
            written_ns: entry.written_ns,
            overwritten_ns: entry.overwritten_ns,
            is_folded: entry.is_folded,
            is_relocation: self.journal.relocations.has(id),
            holder,
            freed_by: self.first_free(id).map(|it| names.code(it).stack),
            loaded_by: self.journal.loaders.of(id).map(|it| names.code(it).stack),
            writer: match Actor::of(entry.author) {
                Actor::Device(name) => Writer::Device(name.to_owned()),
                Actor::Code(context) => Writer::Code(names.code(context)),
            },
        }
    }

    /// A block that was free when the kernel copied its page is free in the copy too. The kernel's
    /// own free of the original page says nothing about the copy.
    fn first_free(&self, id: FlowId) -> Option<ContextId> {
        let lineage = std::iter::successors(Some(id), |&it| self.journal.original_of(it));
        let mut frees = lineage.take(MAX_RELOCATIONS).filter_map(self.freed_by);
        let by_program = frees.find(|&it| !VirtAddr(self.journal.contexts.get(it).pc).is_kernel());
        by_program.or_else(|| (self.freed_by)(id))
    }

    /// Decides for each flow whether it is stored.
    ///
    /// Every unmixed copy is. A hash makes millions of mixed ones, so a mixed copy is stored only if
    /// it explains a row or is the ancestor of a stored flow. A row that is not readable needs just
    /// two flows: its last writer, and the one that lasts longest, which tells when the row is gone.
    fn wanted(&self) -> Vec<bool> {
        let entries = self.journal.log.entries();
        let mut wanted: Vec<bool> = entries.iter().map(|entry| !entry.is_mixed).collect();
        let end = |id: &&FlowId| entries[**id as usize].overwritten_ns.unwrap_or(u64::MAX);
        for citation in &self.journal.citations {
            let count = if citation.needs_all { usize::MAX } else { 1 };
            let longest_lived = citation.flows.iter().max_by_key(end);
            for &id in citation.flows.iter().take(count).chain(longest_lived) {
                wanted[id as usize] = true;
            }
        }
        // A parent is always older than its child, so one pass from the end finds all ancestors.
        for (id, entry) in entries.iter().enumerate().rev() {
            if let Some(parent) = entry.parent.filter(|_| wanted[id]) {
                wanted[parent as usize] = true;
            }
        }
        wanted
    }

    /// Gives a flow's address as the store keeps it, and who held that place when it was written.
    fn place(&self, id: FlowId) -> (u64, Holder) {
        let start = self.journal.entry(id).start;
        let mut holder = Holder::default();
        match Space::of(start) {
            Space::Ram => {
                if let Some(write) = self.journal.last_write(id) {
                    let tenancies = &self.journal.tenancies;
                    holder = (self.survey).holder_then(PhysAddr(start.address), &write, tenancies);
                }
            }
            Space::Registers(cpu) => {
                holder.cpu = Some(cpu.0);
                let mut registers = self.layout.registers();
                let found = registers.find(|(_, range)| range.contains(&(start.address as u32)));
                if let Some((name, range)) = found {
                    holder.region = Some(Region::Register(name));
                    return (start.address - u64::from(range.start), holder);
                }
            }
            device => {
                holder.owner = Some(Owner::Device);
                holder.region = device.device_region(start.address);
            }
        }
        (start.address, holder)
    }
}

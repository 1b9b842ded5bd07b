//! What an observer can see and do while it hears an event.

use std::sync::Arc;

use linger_introspection::{
    Allocators, CodeAddress, ContextId, Inspector, Kernel, OpenFile, VirtAddr,
};
use linger_journal::{Journal, StoppedCpu};

use crate::event::{Effect, RamPart, SnapshotKind};

pub const PAGE: u64 = 4096;

pub struct Scene<'a> {
    pub kernel: &'a Arc<Kernel>,
    /// The CPU on which the event happened.
    pub cpu: StoppedCpu<'a>,
    /// The machine's clock. It advances a translated block at a time, so it can be a few
    /// instructions ahead of `cpu.position`.
    pub clock_ns: u64,
    /// Whether taint can exist yet.
    pub is_tracking: bool,
    pub journal: &'a mut Journal,
    pub effects: Vec<Effect>,
}

impl<'a> Scene<'a> {
    pub fn pc(&self) -> u64 {
        self.cpu.position.pc
    }

    pub fn inspector(&self) -> Inspector<'a> {
        Inspector::new(self.kernel, self.cpu.memory, self.cpu.state())
    }

    /// Captures the running task and its call stack.
    pub fn context(&mut self) -> ContextId {
        self.journal.context(&self.cpu)
    }

    /// Whether the running process has this instruction of a file at the CPU's address.
    pub fn is_at(&mut self, code: CodeAddress) -> bool {
        let (memory, disk, pc) = (self.cpu.view(), self.cpu.root_disk, self.pc());
        self.journal.contexts.code_at(memory, disk, pc) == Some(code)
    }

    pub fn allocators_in(&mut self, file: OpenFile) -> Allocators {
        (self.journal.contexts).allocators_in((self.cpu.memory, self.cpu.root_disk), file)
    }

    pub fn ask(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub fn ask_for_snapshot(&mut self, name: String, kind: SnapshotKind) {
        self.ask(Effect::Snapshot { name, kind });
    }

    /// Cuts a range of the running process's addresses into pages, and gives those that are in RAM,
    /// each with its tags. The caller must bound `size`, if the guest chose it.
    pub fn ram_parts(
        &self,
        start: u64,
        size: u64,
    ) -> impl Iterator<Item = (RamPart, &'a [u8])> + use<'a> {
        let (inspector, memory) = (self.inspector(), self.cpu.memory);
        by_page(start, size).filter_map(move |(vaddr, size)| {
            let physical = inspector.translate(vaddr)?;
            let part = RamPart {
                vaddr: VirtAddr(vaddr),
                physical,
                size,
            };
            Some((part, memory.tags_at(physical, size)?))
        })
    }
}

/// Cuts a range of addresses where pages end, and gives the start and the size of each part.
pub fn by_page(start: u64, size: u64) -> impl Iterator<Item = (u64, usize)> {
    let end = start.saturating_add(size);
    let page_end = |address: u64| (address | (PAGE - 1)).saturating_add(1);
    let starts = std::iter::successors(Some(start), move |&at| Some(page_end(at)));
    (starts.take_while(move |&at| at < end))
        .map(move |at| (at, (page_end(at).min(end) - at) as usize))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_cut_at_pages_and_at_the_end_of_the_address_space() {
        let parts = |start, size| Vec::from_iter(by_page(start, size));
        assert_eq!(parts(4090, 4110), [(4090, 6), (4096, 4096), (8192, 8)]);
        assert_eq!(parts(u64::MAX - 2, 4096), [(u64::MAX - 2, 2)]);
        assert_eq!(parts(4096, 0), []);
    }
}

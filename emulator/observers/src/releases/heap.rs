//! Watches `free` and `realloc` in every process.

use linger_introspection::{AllocatorCall, OpenFile, Task, allocator_functions};
use linger_records::{Region, ReleaseKind};

use super::ledger::{Ledger, Stop};
use super::open_calls::Outcome;
use crate::function_probes::{FunctionProbes, Scope};

/// An allocator gives a larger block a mapping of its own, and then its `munmap` is seen.
const LARGEST_UNKNOWN_BLOCK: u64 = 128 << 10;

#[derive(Default)]
pub struct HeapProbes {
    probes: FunctionProbes<ReleaseKind, ()>,
    has_met_unknown_block: bool,
}

impl HeapProbes {
    pub fn arm(&mut self, stop: &mut Stop) {
        for (function, call) in allocator_functions() {
            let kind = match call {
                AllocatorCall::Free => ReleaseKind::Free,
                AllocatorCall::BlockAndSize => ReleaseKind::Realloc,
                _ => continue,
            };
            self.probes.add(function, Scope::Everywhere, kind);
        }
        for mapping in stop.scene.inspector().all_code_mappings() {
            self.find_in(Task::default(), mapping.file, stop);
        }
    }

    pub fn find_in(&mut self, task: Task, file: OpenFile, stop: &mut Stop) {
        (self.probes).find_in_mapping(task, file, stop.scene, stop.family);
    }

    pub fn watches(&self, pc: u64) -> bool {
        self.probes.may_stop_at(pc)
    }

    pub fn reached(&mut self, ledger: &mut Ledger, stop: &mut Stop) {
        let [pointer, size, ..] = stop.guest.arguments();
        if pointer == 0 || !self.watches(stop.scene.pc()) {
            return;
        }
        // Nearly every block is clean, and it costs more to find out whose call this is.
        let block = stop.guest.heap_block(pointer);
        if (block.as_ref()).is_some_and(|it| ledger.can_ignore(it.extent.clone(), stop)) {
            return;
        }
        for call in self.probes.calls(stop.scene, stop.family) {
            let (kind, task) = (self.probes.watches[call.watch].purpose, call.task);
            ledger.open.supersede(task, pointer);
            let Some(block) = block.clone() else {
                self.note_unknown_block(pointer, stop);
                continue;
            };
            let extent = block.extent.clone();
            let Some(captured) = ledger.capture_user((kind, task), extent, |_, _| true, stop)
            else {
                continue;
            };
            let outcome = match kind {
                ReleaseKind::Free => Outcome::Free(block),
                _ => Outcome::Realloc { old: block, size },
            };
            let holder = stop.process_holder(task, Some(Region::Heap));
            let end = stop.until_return().map(|until| (until, outcome));
            ledger.begin(captured, (stop.scene.context(), holder), end, stop);
        }
    }

    /// The block's size is not known, so any taint that follows its start may be in it.
    fn note_unknown_block(&mut self, pointer: u64, stop: &mut Stop) {
        if self.has_met_unknown_block {
            return;
        }
        let range = pointer..pointer.saturating_add(LARGEST_UNKNOWN_BLOCK);
        stop.guest.walk(range, |_, physical, size| {
            self.has_met_unknown_block |= stop.is_tainted(physical, size);
        });
        if self.has_met_unknown_block {
            stop.lose(ReleaseKind::Free, "went to an unknown allocator");
        }
    }

    /// A static program that has been stripped has a `free`, but no symbol that says where.
    pub fn check_free_was_found(&self, task: Task, stop: &mut Stop) {
        if !stop.family.has(task) || stop.guest.has_moved_break() == Some(false) {
            return;
        }
        let (scene, files) = (&mut *stop.scene, stop.guest.own_code_files());
        let (memory, disk) = (scene.cpu.memory, scene.cpu.root_disk);
        let frees = (self.probes.watches.iter()).filter(|it| it.purpose == ReleaseKind::Free);
        let mut pairs = frees.flat_map(|watch| files.iter().map(move |&file| (watch, file)));
        let is_found = pairs.any(|(watch, file)| {
            let entries = (scene.journal.contexts).entries(memory, disk, file, &watch.function);
            !entries.is_empty()
        });
        if !is_found {
            stop.lose(ReleaseKind::Free, "went to a free with no symbol");
        }
    }
}

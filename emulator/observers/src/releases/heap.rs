//! Watches `free` and `realloc` in every process.

use std::ops::Range;

use linger_introspection::{AllocatorCall, OpenFile, ReleaseInspector, Task, allocator_functions};
use linger_journal::TaggedMemory;
use linger_records::{Region, ReleaseKind};
use rustc_hash::FxHashSet;

use super::ledger::{Ledger, Stop, is_tainted};
use super::open_calls::Outcome;
use crate::function_probes::{FunctionProbes, Scope};

/// An allocator gives a larger block a mapping of its own, and then its `munmap` is seen.
pub const LARGEST_UNKNOWN_BLOCK: u64 = 128 << 10;
pub const UNKNOWN_ALLOCATOR: &str = "went to an unknown allocator";

/// The running process frees a block. With an `outcome`, the CPU is at the start of a call, whose end
/// decides what it has given back.
pub fn release_block(
    kind: ReleaseKind,
    extent: Range<u64>,
    outcome: Option<Outcome>,
    ledger: &mut Ledger,
    stop: &mut Stop,
) {
    let Some(task) = stop.guest.task() else {
        return;
    };
    ledger.open.supersede(task, extent.start);
    if let Some(captured) = ledger.capture_user((kind, task), extent, |_, _| true, stop) {
        let holder = stop.process_holder(task, Some(Region::Heap));
        let end = outcome.and_then(|outcome| Some((stop.until_return()?, outcome)));
        ledger.begin(captured, (stop.scene.context(), holder), end, stop);
    }
}

/// Nearly every block is clean, and it costs more to find out whose call this is.
pub fn can_ignore_call(
    ledger: &Ledger,
    guest: &ReleaseInspector,
    memory: &dyn TaggedMemory,
) -> bool {
    let pointer = guest.arguments()[0];
    pointer == 0
        || ledger.needs_only_taint()
            && guest.is_whole_heap_block(pointer, |start, size| !is_tainted(memory, start, size))
}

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
        // jemalloc's and mimalloc's `free` is followed together with their other functions.
        if !stop.scene.allocators_in(file).followed {
            (self.probes).find_in_mapping(task, file, stop.scene, stop.family);
        }
    }

    pub fn watches(&self, pc: u64) -> bool {
        self.probes.may_stop_at(pc)
    }

    pub fn reached(&mut self, ledger: &mut Ledger, stop: &mut Stop) {
        if !self.watches(stop.scene.pc()) {
            return;
        }
        let [pointer, size, ..] = stop.guest.arguments();
        if can_ignore_call(ledger, &stop.guest, stop.scene.cpu.memory) {
            return;
        }
        let block = stop.guest.heap_block(pointer);
        for call in self.probes.calls(stop.scene, stop.family) {
            let Some(block) = block.clone() else {
                ledger.open.supersede(call.task, pointer);
                self.note_unknown_block(pointer, stop);
                continue;
            };
            let (kind, extent) = (
                self.probes.watches[call.watch].purpose,
                block.extent.clone(),
            );
            let outcome = match kind {
                ReleaseKind::Free => Outcome::Free(block),
                _ => Outcome::Realloc { old: block, size },
            };
            release_block(kind, extent, Some(outcome), ledger, stop);
        }
    }

    /// The block's size is not known, so any taint that follows its start may be in it.
    fn note_unknown_block(&mut self, pointer: u64, stop: &mut Stop) {
        let range = pointer..pointer.saturating_add(LARGEST_UNKNOWN_BLOCK);
        if !self.has_met_unknown_block && stop.has_taint_in(range) {
            self.has_met_unknown_block = true;
            stop.lose(ReleaseKind::Free, UNKNOWN_ALLOCATOR);
        }
    }

    /// A static program that has been stripped has a `free`, but no symbol that says where. And a
    /// program can move that code out of its file, as onto huge pages.
    pub fn check_free_was_watched(&self, task: Task, stop: &mut Stop) {
        if !stop.family.has(task) || stop.guest.has_moved_break() == Some(false) {
            return;
        }
        let scene = &mut *stop.scene;
        let mappings = scene.inspector().own_code_mappings();
        let files = FxHashSet::from_iter(mappings.iter().map(|it| it.file));
        let (mut is_found, mut is_missed) = (false, false);
        let frees = (self.probes.watches.iter()).filter(|it| it.purpose == ReleaseKind::Free);
        for (watch, &file) in frees.flat_map(|watch| files.iter().map(move |it| (watch, it))) {
            let (memory, disk) = (scene.cpu.memory, scene.cpu.root_disk);
            for entry in (scene.journal.contexts).entries(memory, disk, file, &watch.function) {
                let mut of_file = mappings.iter().filter(|it| it.file == file);
                let is_mapped = (entry.file_offset)
                    .is_none_or(|offset| of_file.any(|it| it.address_of(offset).is_some()));
                let is_probed =
                    self.probes.has_start(entry.address) || scene.allocators_in(file).followed;
                is_found = true;
                is_missed |= !(is_mapped && is_probed);
            }
        }
        if !is_found {
            stop.lose(ReleaseKind::Free, "went to a free with no symbol");
        } else if is_missed {
            stop.lose(ReleaseKind::Free, "went to a free that was not watched");
        }
    }
}

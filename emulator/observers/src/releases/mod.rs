//! Notes the call with which the program of an `exec` step frees memory that still holds taint.

use linger_introspection::{AllocatorCall, ContextId, CpuState, allocator_functions};
use linger_journal::Space;
use linger_records::FlowId;
use linger_taint_engine::tag;
use rustc_hash::FxHashMap;

use crate::event::Event;
use crate::family::Family;
use crate::function_probes::{FunctionProbes, Scope};
use crate::observer::{Heard, Observer};
use crate::scene::Scene;

/// How much of one freed range is examined. A copy beyond that is still found by snapshots, and
/// only lacks the call that freed it.
const MAX_BYTES: u64 = 256 << 20;

/// A call that frees the memory of these flows.
struct Free {
    call: ContextId,
    flows: Vec<FlowId>,
}

/// A call of `realloc`. It frees the old block only if it returns another one.
struct Reallocation {
    old_block: u64,
    free: Free,
}

#[derive(Default)]
pub struct Frees {
    probes: FunctionProbes<AllocatorCall, Reallocation>,
    freed_by: FxHashMap<FlowId, ContextId>,
}

/// Memory that is about to be given back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FreedMemory {}

impl Frees {
    pub(crate) fn new(
        _script: &linger_scenario_format::script::Script,
        _secret: Option<&str>,
    ) -> Self {
        Self::default()
    }

    /// Gives the call that first freed a flow's memory.
    pub fn freed_by(&self, flow: FlowId) -> Option<ContextId> {
        self.freed_by.get(&flow).copied()
    }

    fn reached(&mut self, scene: &mut Scene, family: &Family) -> Heard {
        for (_, Reallocation { old_block, free }) in self.probes.take_returns(scene) {
            if scene.cpu.state().registers[CpuState::RAX] != old_block {
                self.note(free);
            }
        }
        for call in self.probes.calls(scene, family) {
            let guest = scene.inspector();
            let old_block = guest.cpu.registers[CpuState::RDI];
            let size = guest.block_size(old_block);
            let Some(free) = size.and_then(|size| free_of(old_block, size, scene)) else {
                continue;
            };
            match self.probes.watches[call.watch].purpose {
                AllocatorCall::Free => self.note(free),
                _ => (self.probes).await_return(call, Reallocation { old_block, free }, scene)?,
            }
        }
        Ok(())
    }

    fn note(&mut self, free: Free) {
        for flow in free.flows {
            self.freed_by.entry(flow).or_insert(free.call);
        }
    }
}

/// Describes the running call as a free of this range, unless the range holds no taint.
fn free_of(start: u64, size: u64, scene: &mut Scene) -> Option<Free> {
    let parts = scene.ram_parts(start, size.min(MAX_BYTES));
    let tainted = parts.filter(|(_, tags)| tag::union(tags) != 0);
    let flows = Vec::from_iter(tainted.flat_map(|(part, tags)| {
        (scene.journal).latest_first(Space::Ram.at(part.physical.0), tags)
    }));
    (!flows.is_empty()).then(|| Free {
        call: scene.context(),
        flows,
    })
}

impl Observer for Frees {
    fn hear(&mut self, event: Event, scene: &mut Scene, family: &Family) -> Heard {
        match event {
            Event::ProgramStarting(_) if self.probes.watches.is_empty() => {
                for (function, call) in allocator_functions() {
                    if matches!(call, AllocatorCall::Free | AllocatorCall::BlockAndSize) {
                        self.probes.add(function, Scope::Program, call);
                    }
                }
            }
            Event::MappingCode { task, file } => {
                self.probes.find_in_mapping(task, file, scene, family);
            }
            Event::Reached => self.reached(scene, family)?,
            Event::Unmapping { task, start, size } if family.has(task) => {
                if let Some(free) = free_of(start, size, scene) {
                    self.note(free);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn watches_instruction(&self, pc: u64) -> bool {
        self.probes.may_stop_at(pc)
    }

    fn watches_processes(&self) -> bool {
        !self.probes.watches.is_empty()
    }
}

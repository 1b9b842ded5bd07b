//! Takes a snapshot of an interpreter where its script ends, since its shutdown may overwrite what the
//! script has left.

use crate::event::{Event, SnapshotKind};
use crate::family::Family;
use crate::function_probes::{FunctionProbes, Scope};
use crate::observer::{Heard, Observer};
use crate::scene::Scene;

pub struct ScriptEnds {
    probes: FunctionProbes<(), ()>,
    /// The snapshot's name, while the program of an `exec` step runs.
    snapshot: Option<String>,
}

impl Default for ScriptEnds {
    fn default() -> Self {
        let mut probes = FunctionProbes::default();
        probes.add("", Scope::Program, ());
        Self {
            probes,
            snapshot: None,
        }
    }
}

impl Observer for ScriptEnds {
    fn hear(&mut self, event: Event, scene: &mut Scene, family: &Family) -> Heard {
        match (event, &self.snapshot) {
            (Event::ProgramStarting(exec), _) => self.snapshot = Some(exec.script_snapshot.clone()),
            (Event::ProgramEnded, _) => self.snapshot = None,
            (Event::MappingCode { task, file }, Some(_)) if family.has(task) => {
                let storage = (scene.cpu.memory as _, scene.cpu.root_disk);
                if let Some(address) = scene.journal.contexts.script_end_in(storage, file) {
                    self.probes.add_start(0, address, scene);
                }
            }
            (Event::Reached, Some(name)) => {
                // Another thread that ends an interpreter of its own does not end the script.
                let calls = self.probes.calls(scene, family);
                if let Some(call) = calls.iter().find(|it| it.task.tid == it.task.pid) {
                    scene.ask_for_snapshot(name.clone(), SnapshotKind::OfProcess(call.task.pid));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn watches_instruction(&self, pc: u64) -> bool {
        self.probes.may_stop_at(pc)
    }
}

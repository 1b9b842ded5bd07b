//! Takes snapshots at the calls and returns of functions in user space.

use linger_scenario_format::script::{Occasion, numbered};

use crate::event::{Event, SnapshotKind};
use crate::family::Family;
use crate::function_probes::{FunctionProbes, Scope};
use crate::kernel_snapshots::never_came;
use crate::observer::{Heard, Observer};
use crate::scene::Scene;

enum When {
    /// A `snapshot` step asks for the first call or the first return.
    Once(Occasion),
    /// An `exec` step asks for every return. This counts those so far.
    EveryReturn(usize),
}

struct Wanted {
    name: String,
    when: When,
}

#[derive(Default)]
pub struct FunctionSnapshots(FunctionProbes<Wanted, ()>);

impl FunctionSnapshots {
    fn reached(&mut self, scene: &mut Scene, family: &Family) -> Heard {
        for (watch, ()) in self.0.take_returns(scene) {
            self.take_snapshot(watch, scene);
        }
        for call in self.0.calls(scene, family) {
            match self.0.watches[call.watch].purpose.when {
                When::Once(Occasion::Call) => self.take_snapshot(call.watch, scene),
                _ => self.0.await_return(call, (), scene)?,
            }
        }
        Ok(())
    }

    fn take_snapshot(&mut self, watch: usize, scene: &mut Scene) {
        let watch = &mut self.0.watches[watch];
        if watch.scope == Scope::Nowhere {
            return;
        }
        let name = match &mut watch.purpose.when {
            When::Once(_) => {
                watch.scope = Scope::Nowhere;
                watch.purpose.name.clone()
            }
            When::EveryReturn(count) => {
                *count += 1;
                numbered(&watch.purpose.name, *count)
            }
        };
        scene.ask_for_snapshot(name, SnapshotKind::ByProgram);
    }

    /// A return that was never seen was never checked, so the run must not get a verdict.
    fn end_program(&mut self) -> Heard {
        for index in 0..self.0.watches.len() {
            let is_open = self.0.has_open_call(index);
            let watch = &mut self.0.watches[index];
            let (Scope::Program, When::EveryReturn(count)) = (&watch.scope, &watch.purpose.when)
            else {
                continue;
            };
            let function = &watch.function;
            if !watch.is_found {
                return Err(format!(
                    "no file that the program ran has a function {function}"
                ));
            }
            if *count == 0 {
                return Err(format!("the function {function} never returned"));
            }
            if is_open {
                return Err(format!(
                    "a call of {function} did not return: it left by `longjmp`, an exception or an \
                     exit, and so was not checked"
                ));
            }
            watch.scope = Scope::Nowhere;
        }
        Ok(())
    }
}

impl Observer for FunctionSnapshots {
    fn hear(&mut self, event: Event, scene: &mut Scene, family: &Family) -> Heard {
        match event {
            Event::SnapshotArmed { name, moment } => {
                if let Some(process) = &moment.process {
                    let (name, when) = (name.to_owned(), When::Once(moment.occasion));
                    let scope = Scope::Named(process.clone());
                    self.0.add(&moment.symbol, scope, Wanted { name, when });
                    self.0.find_in_running(process, scene);
                }
            }
            Event::ProgramStarting(exec) => {
                for (function, name) in &exec.returns {
                    let (name, when) = (name.clone(), When::EveryReturn(0));
                    self.0.add(function, Scope::Program, Wanted { name, when });
                }
            }
            Event::MappingCode { task, file } => self.0.find_in_mapping(task, file, scene, family),
            Event::Reached => self.reached(scene, family)?,
            Event::ProgramEnded => self.end_program()?,
            Event::StepsEnded => {
                let mut watches = self.0.watches.iter();
                if let Some(armed) = watches.find(|it| matches!(it.scope, Scope::Named(_))) {
                    return Err(never_came(&armed.purpose.name));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn watches_instruction(&self, pc: u64) -> bool {
        self.0.may_stop_at(pc)
    }

    fn watches_processes(&self) -> bool {
        !self.0.watches.is_empty()
    }
}

//! Takes a snapshot whenever a process of an `exec` step's program is about to lose its memory.
//!
//! Afterwards would be too late: the next process would soon overwrite the evidence.

use linger_introspection::Task;
use linger_scenario_format::script::Script;
use rustc_hash::FxHashSet;

use crate::event::{Event, SnapshotKind};
use crate::family::{Family, is_agent};
use crate::observer::{Heard, Observer};
use crate::scene::Scene;

/// A program whose first process has not exited yet.
struct Running {
    exit_snapshot: String,
    child_snapshot: String,
}

pub struct Exits {
    /// The index in the script and the name of this play's secret, unless a program declares it.
    secret: Option<(usize, String)>,
    running: Option<Running>,
    /// Whether the step hands that secret to the program.
    is_given_secret: bool,
}

impl Exits {
    pub fn new(script: &Script, secret: Option<&str>) -> Self {
        let mut names = script.secrets.iter().map(|it| it.name.clone()).enumerate();
        Self {
            secret: names.find(|(_, name)| Some(name.as_str()) == secret),
            running: None,
            is_given_secret: false,
        }
    }

    fn examine_process(&self, task: Task, scene: &mut Scene) {
        if let Some(running) = &self.running {
            let kind = match scene.journal.has_reached(&FxHashSet::from_iter([task.pid])) {
                true => SnapshotKind::OfProcess(task.pid),
                false => SnapshotKind::Placeholder,
            };
            scene.ask_for_snapshot(running.child_snapshot.clone(), kind);
        }
    }

    /// A program that never had the secret would pass any check, so it must not get a verdict.
    fn check_program_was_seen(&self, scene: &Scene, family: &Family) -> Heard {
        if self.running.is_some() {
            return Err("the program's exit was not seen".into());
        }
        match self.secret.as_ref().filter(|_| self.is_given_secret) {
            Some((_, name)) if !scene.journal.has_reached(family.members()) => {
                Err(format!("the program never read the secret {name}"))
            }
            _ => Ok(()),
        }
    }
}

impl Observer for Exits {
    fn hear(&mut self, event: Event, scene: &mut Scene, family: &Family) -> Heard {
        match event {
            Event::ProgramStarting(exec) => {
                self.running = Some(Running {
                    exit_snapshot: exec.exit_snapshot.clone(),
                    child_snapshot: exec.child_snapshot.clone(),
                });
                self.is_given_secret =
                    (self.secret.as_ref()).is_some_and(|(index, _)| exec.secrets.contains(index));
            }
            Event::Exiting(task) if family.is_first(task) => {
                if let Some(running) = self.running.take() {
                    scene.ask_for_snapshot(running.exit_snapshot, SnapshotKind::Scripted);
                }
            }
            Event::Exiting(task) if family.has(task) => self.examine_process(task, scene),
            // The first `execve` discards only a copy of the agent.
            Event::Executing(task) if family.has(task) && !is_agent(task) => {
                self.examine_process(task, scene);
            }
            Event::ProgramEnded => self.check_program_was_seen(scene, family)?,
            _ => {}
        }
        Ok(())
    }

    fn watches_processes(&self) -> bool {
        self.running.is_some()
    }
}

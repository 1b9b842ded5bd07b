//! Takes a snapshot whenever a process of an `exec` step's program is about to lose its memory, or a
//! thread its registers.
//!
//! Afterwards would be too late: the next process would soon overwrite the evidence.

use linger_scenario_format::script::Script;

use crate::event::{Effect, Event, SnapshotKind};
use crate::family::{Departure, Family};
use crate::observer::{Heard, Observer};
use crate::scene::Scene;

/// A program that has not ended yet.
struct Running {
    /// This is taken away when the first process exits.
    exit_snapshot: Option<String>,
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

    fn examine(&mut self, departure: Departure, scene: &mut Scene) {
        let Some(running) = &mut self.running else {
            return;
        };
        let child = || Some(running.child_snapshot.clone());
        let (name, kind) = match departure {
            Departure::Process(pid) => (child(), SnapshotKind::OfProcess(pid)),
            Departure::Thread(pid) => (child(), SnapshotKind::OfThread(pid)),
            Departure::FirstProcess => (running.exit_snapshot.take(), SnapshotKind::Exit),
        };
        if let Some(name) = name {
            scene.ask_for_snapshot(name, kind);
        }
    }

    /// A program that never had the secret would pass any check, so it must not get a verdict.
    fn end_program(&mut self, scene: &mut Scene, family: &Family) -> Heard {
        if (self.running.take()).is_some_and(|it| it.exit_snapshot.is_some()) {
            return Err("the program's exit was not seen".into());
        }
        if let count @ 1.. = family.departures().len() {
            let loss = format!("{count} of the program's processes outlived its timeout");
            scene.ask(Effect::Loss(loss));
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
        for &departure in family.departures() {
            self.examine(departure, scene);
        }
        match event {
            Event::ProgramStarting(exec) => {
                self.running = Some(Running {
                    exit_snapshot: Some(exec.exit_snapshot.clone()),
                    child_snapshot: exec.child_snapshot.clone(),
                });
                self.is_given_secret =
                    (self.secret.as_ref()).is_some_and(|(index, _)| exec.secrets.contains(index));
            }
            Event::ProgramEnded => self.end_program(scene, family)?,
            _ => {}
        }
        Ok(())
    }

    fn watches_processes(&self) -> bool {
        self.running.is_some()
    }
}

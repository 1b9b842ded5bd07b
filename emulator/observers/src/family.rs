//! Keeps track of which processes belong to the program of the latest `exec` step.
//!
//! Other observers depend on the answer, so the family hears each event before they do.

use linger_introspection::Task;
use rustc_hash::FxHashSet;

use crate::event::Event;

/// The name of the process in the guest that starts the program.
const AGENT: &str = "agent";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum FirstProcess {
    #[default]
    NoProgram,
    /// The agent has been told to start the program, and has not forked yet.
    Awaited,
    Started(u32),
}

#[derive(Default)]
pub struct Family {
    first: FirstProcess,
    members: FxHashSet<u32>,
}

impl Family {
    pub(crate) fn hear(&mut self, event: Event) {
        match event {
            Event::ProgramStarting(_) => {
                self.first = FirstProcess::Awaited;
                self.members.clear();
            }
            Event::Forked { parent, child } => {
                let is_first = self.first == FirstProcess::Awaited && is_agent(parent);
                if is_first {
                    self.first = FirstProcess::Started(child.pid);
                }
                if is_first || self.has(parent) {
                    self.members.insert(child.pid);
                }
            }
            _ => {}
        }
    }

    /// The ids of the program's processes, including those that have exited.
    pub fn members(&self) -> &FxHashSet<u32> {
        &self.members
    }

    pub(crate) fn has(&self, task: Task) -> bool {
        self.members.contains(&task.pid)
    }

    pub(crate) fn is_first(&self, task: Task) -> bool {
        self.first == FirstProcess::Started(task.pid)
    }
}

/// This is also true of the agent's child until that has become the program.
pub fn is_agent(task: Task) -> bool {
    task.name.is(AGENT)
}

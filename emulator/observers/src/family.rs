//! Keeps track of which processes belong to the program of the latest `exec` step.
//!
//! Other observers depend on the answer, so the family hears each event before they do.

use std::collections::BTreeMap;

use linger_introspection::Task;
use rustc_hash::FxHashSet;

use crate::event::Event;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum FirstProcess {
    /// There is no program, or its first process has exited.
    #[default]
    Gone,
    /// The agent has been told to start the program, and has not forked yet.
    Awaited,
    /// The agent's child has not called `execve` yet.
    Forked(u32),
    Started(u32),
}

/// A process that has not begun to exit.
#[derive(Default)]
struct Process {
    threads: usize,
    /// Whether it is in `execve`, and may still have the memory that it is about to lose.
    is_executing: bool,
}

/// A part of the program that is about to lose its memory or its registers.
#[derive(Clone, Copy)]
pub(crate) enum Departure {
    FirstProcess,
    /// Another process exits, or any process calls `execve`.
    Process(u32),
    /// The running thread of this process exits, and others go on.
    Thread(u32),
}

#[derive(Default)]
pub struct Family {
    /// The id of the process in the guest that starts programs.
    agent: Option<u32>,
    first: FirstProcess,
    members: FxHashSet<u32>,
    running: BTreeMap<u32, Process>,
    departures: Vec<Departure>,
}

impl Family {
    /// Any process could call itself `agent`, so the agent is known by its use of the control device.
    pub fn note_agent(&mut self, find: impl FnOnce() -> Option<Task>) {
        self.agent = self.agent.or_else(|| Some(find()?.pid));
    }

    /// A reboot ends every process, the agent too.
    pub fn note_reset(&mut self) {
        self.agent = None;
        self.running.clear();
    }

    pub(crate) fn hear(&mut self, event: Event) {
        self.departures.clear();
        match event {
            Event::ProgramStarting(_) => {
                self.first = FirstProcess::Awaited;
                self.members.clear();
                self.running.clear();
            }
            Event::Forked { parent, child } => self.forked(parent, child),
            Event::Executing(task) if self.first == FirstProcess::Forked(task.pid) => {
                // This discards only the memory of the agent.
                self.first = FirstProcess::Started(task.pid);
            }
            Event::Executing(task) if let Some(process) = self.running.get_mut(&task.pid) => {
                process.is_executing = true;
                self.departures.push(Departure::Process(task.pid));
            }
            Event::MappingCode { task, .. } if let Some(it) = self.running.get_mut(&task.pid) => {
                it.is_executing = false;
            }
            Event::ThreadExiting(task) if let Some(process) = self.running.get_mut(&task.pid) => {
                process.threads -= 1;
                match process.threads {
                    // The last two threads began to exit at once, so neither seemed to be the last.
                    0 => self.exiting(task.pid),
                    _ => self.departures.push(Departure::Thread(task.pid)),
                }
            }
            Event::Exiting(task) => self.exiting(task.pid),
            Event::ProgramEnded => {
                let survivors = std::mem::take(&mut self.running).into_keys();
                self.departures.extend(survivors.map(Departure::Process));
            }
            _ => {}
        }
    }

    fn forked(&mut self, parent: Task, child: Task) {
        let is_first = self.first == FirstProcess::Awaited && self.agent == Some(parent.pid);
        if is_first {
            self.first = FirstProcess::Forked(child.pid);
        }
        if is_first || self.has(parent) {
            self.members.insert(child.pid);
            // A process that has begun to exit does not come back to life with a late thread.
            if child.pid != parent.pid || self.running.contains_key(&child.pid) {
                self.running.entry(child.pid).or_default().threads += 1;
            }
        } else {
            // The kernel may give the id of a member that has exited to a stranger.
            self.members.remove(&child.pid);
        }
    }

    /// Each thread of a process that is killed reports its end, and only the first report counts.
    fn exiting(&mut self, pid: u32) {
        if self.running.remove(&pid).is_none() {
            return;
        }
        self.departures.push(match self.first {
            FirstProcess::Forked(first) | FirstProcess::Started(first) if first == pid => {
                self.first = FirstProcess::Gone;
                Departure::FirstProcess
            }
            _ => Departure::Process(pid),
        });
    }

    /// The ids of the program's processes, including those that have exited.
    pub fn members(&self) -> &FxHashSet<u32> {
        &self.members
    }

    pub fn has(&self, task: Task) -> bool {
        self.members.contains(&task.pid)
    }

    /// Whether this is a process of the program whose present memory will be examined later, when
    /// it exits or calls `execve`, or when the step's time is up.
    pub fn is_running(&self, pid: u32) -> bool {
        self.running.get(&pid).is_some_and(|it| !it.is_executing)
    }

    /// Whether any process of the program has not begun to exit.
    pub fn is_alive(&self) -> bool {
        !self.running.is_empty()
    }

    /// What the latest event has taken from the program.
    pub(crate) fn departures(&self) -> &[Departure] {
        &self.departures
    }
}

//! Takes the machine to any guest time, and asks it questions.
//!
//! A checkpoint is a process that has forked, and waits for its copy. So checkpoints form a stack,
//! and going back means ending copies until an early enough one takes the orders again.

use std::ops::Range;

use linger_emulator::Event;
use linger_emulator::conversation::{
    Answer, Conversation, Hit, Memory, Order, Pause, Registers, Search,
};
use linger_introspection::{Process, Thread};

use crate::{Error, Result};

/// On the way to a time, checkpoints are made this long before it.
const CHECKPOINT_LEADS_NS: [u64; 5] = [2_000_000_000, 100_000_000, 10_000_000, 1_000_000, 50_000];
/// Each keeps the pages that the guest has changed since.
const MAX_CHECKPOINTS: usize = 64;
/// A search can be interrupted this often.
const SLICE_NS: u64 = 10_000_000;

/// Gives the contents of an answer of this kind, or `None` if the guest has no such thing.
macro_rules! ask {
    ($replay:expr, $order:expr, $kind:ident) => {
        match $replay.ask($order)? {
            linger_emulator::conversation::Answer::$kind(contents) => Some(contents),
            _ => None,
        }
    };
}
pub(crate) use ask;

pub struct Replay<'a> {
    conversation: Conversation,
    on_event: Box<dyn FnMut(Event) + 'a>,
    /// Where each waiting process stands, the earliest first.
    checkpoints: Vec<Pause>,
    pub now: Pause,
    pub(crate) start_ns: u64,
}

/// What a search has come to.
pub(crate) struct Scouted {
    pub hit: Option<Hit>,
    pub reached_ns: u64,
    pub was_interrupted: bool,
}

impl<'a> Replay<'a> {
    pub fn new(
        (conversation, now): (Conversation, Pause),
        on_event: impl FnMut(Event) + 'a,
    ) -> Self {
        Self {
            conversation,
            on_event: Box::new(on_event),
            checkpoints: Vec::new(),
            start_ns: now.ns,
            now,
        }
    }

    /// Stops passing on the events of the play.
    pub fn fall_silent(&mut self) {
        self.on_event = Box::new(drop);
    }

    /// Runs on to a time, or to the end of the play if that comes first. It makes no checkpoint.
    pub fn advance(&mut self, ns: u64) -> Result<()> {
        let pause = ask!(self, Order::Advance(ns), Paused);
        self.now = pause.ok_or(Error::Unreadable("the CPU's position"))?;
        Ok(())
    }

    /// Goes forwards or backwards to a time, or as near to it as the play reaches.
    pub fn go_to(&mut self, ns: u64) -> Result<()> {
        let ns = ns.max(self.start_ns);
        let goes_back = self.now.ns > ns;
        while self.now.ns > ns
            && let Some(earlier) = self.checkpoints.pop()
        {
            self.ask(Order::Exit)?;
            self.now = earlier;
        }
        if goes_back || self.checkpoints.is_empty() {
            self.make_checkpoint()?;
        }
        for lead in CHECKPOINT_LEADS_NS {
            let (at, latest) = (ns.saturating_sub(lead), self.checkpoints.last());
            let is_due = latest.is_some_and(|it| it.ns + lead <= at.max(self.now.ns));
            if is_due && self.checkpoints.len() < MAX_CHECKPOINTS && self.now.ending.is_none() {
                self.advance(at)?;
                self.make_checkpoint()?;
            }
        }
        self.advance(ns)
    }

    fn make_checkpoint(&mut self) -> Result<()> {
        self.ask(Order::Fork)?;
        self.checkpoints.push(self.now.clone());
        Ok(())
    }

    /// Sends a copy of the machine ahead to search, up to `until_ns`. The machine itself stays put.
    /// A search of one thread ends soon after that thread does.
    pub(crate) fn scout(
        &mut self,
        search: Search,
        until_ns: u64,
        is_interrupted: &mut dyn FnMut() -> bool,
    ) -> Result<Scouted> {
        let (pid, only_thread) = (search.pid, search.only_thread);
        let is_alive = |replay: &mut Self| -> Result<bool> {
            let Some(tid) = only_thread else {
                return Ok(true);
            };
            Ok(replay
                .process(pid)?
                .is_some_and(|it| it.tids.contains(&tid)))
        };
        let was_alive = is_alive(self)?;
        self.ask(Order::Fork)?;
        self.ask(Order::Search(search))?;
        let mut reached_ns = self.now.ns;
        loop {
            let pause = match self.ask(Order::Advance(until_ns.min(reached_ns + SLICE_NS)))? {
                Answer::Paused(pause) => pause,
                Answer::Hit(hit) => {
                    return Ok(Scouted {
                        reached_ns: hit.ns,
                        hit: Some(hit),
                        was_interrupted: false,
                    });
                }
                _ => return Err(Error::Unreadable("the CPU's position")),
            };
            reached_ns = pause.ns;
            let is_done = pause.ending.is_some() || reached_ns >= until_ns;
            let is_done = is_done || was_alive && !is_alive(self)?;
            if is_done || is_interrupted() {
                self.ask(Order::Exit)?;
                return Ok(Scouted {
                    hit: pause.last_hit,
                    reached_ns,
                    was_interrupted: !is_done,
                });
            }
        }
    }

    pub(crate) fn ask(&mut self, order: Order) -> Result<Answer> {
        Ok(self.conversation.ask(&order, &mut self.on_event)?)
    }

    /// The main thread of each process, oldest first.
    pub fn processes(&mut self) -> Result<Vec<Thread>> {
        Ok(ask!(self, Order::Processes, Processes).unwrap_or_default())
    }

    pub fn process(&mut self, pid: u32) -> Result<Option<Process>> {
        Ok(ask!(self, Order::Process(pid), Process))
    }

    /// The result ends where the memory cannot be read.
    pub(crate) fn read(&mut self, pid: u32, extent: Range<u64>, with_tags: bool) -> Result<Memory> {
        let order = Order::Read {
            pid,
            extent,
            with_tags,
        };
        Ok(ask!(self, order, Memory).unwrap_or_default())
    }

    pub(crate) fn registers(
        &mut self,
        (pid, tid): (u32, u32),
        in_user_mode: bool,
    ) -> Result<Option<Registers>> {
        let order = Order::Registers {
            pid,
            tid,
            in_user_mode,
        };
        Ok(ask!(self, order, Registers).map(|it| *it))
    }

    pub(crate) fn running_tid(&self) -> Option<u32> {
        self.now.thread.as_ref().map(|it| it.tid)
    }
}

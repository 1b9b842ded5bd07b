//! Steps and continues, in both directions.
//!
//! The machine can pause only at a time that is known beforehand. So a copy of it runs ahead with
//! probes to find that time, and the machine follows.

use linger_emulator::conversation::{Cause, Hit, INSTRUCTION_NS, Mode, Search, Watchpoint};
use linger_introspection::VirtAddr;

use crate::Result;
use crate::replay::Replay;

/// A search backwards looks at this much time first, and then at ever longer stretches.
const FIRST_STRETCH_NS: u64 = 50_000;
const STRETCH_GROWTH: u64 = 8;

#[derive(Clone, Copy, Default)]
pub struct Move {
    pub is_backwards: bool,
    pub is_step: bool,
    /// If this is set, only that thread can stop the move. A step always has one.
    pub thread: Option<u32>,
}

pub enum Stop {
    Stepped,
    Breakpoint,
    Watchpoint(Watchpoint),
    Interrupted,
    /// There is nothing more to replay in that direction.
    NoHistory,
}

/// A replay, as gdb sees it.
pub struct Inferior<'a> {
    pub replay: Replay<'a>,
    /// The process whose memory and threads are shown.
    pub pid: u32,
    /// The thread that has stopped. It is the CPU's if that process does not exist.
    pub tid: u32,
    /// The latest `pid` that has been seen with memory of its own, and so is no kernel thread.
    user_pid: Option<u32>,
    pub breakpoints: Vec<u64>,
    pub watchpoints: Vec<Watchpoint>,
}

type IsInterrupted<'a> = &'a mut dyn FnMut() -> bool;

impl<'a> Inferior<'a> {
    pub fn new(replay: Replay<'a>) -> Self {
        let mut inferior = Self {
            replay,
            pid: 0,
            tid: 0,
            user_pid: None,
            breakpoints: Vec::new(),
            watchpoints: Vec::new(),
        };
        inferior.follow_cpu();
        inferior
    }

    /// Goes to a time, and shows whichever thread is running then.
    pub fn go_to(&mut self, ns: u64) -> Result<()> {
        self.replay.go_to(ns)?;
        self.follow_cpu();
        Ok(())
    }

    fn follow_cpu(&mut self) {
        if let Some(thread) = &self.replay.now.thread {
            (self.pid, self.tid) = (thread.pid, thread.tid);
        }
    }

    /// The threads that gdb is shown, with the one that has stopped first.
    pub fn threads(&mut self) -> Result<Vec<u32>> {
        let all = self
            .replay
            .process(self.pid)?
            .into_iter()
            .flat_map(|it| it.tids);
        Ok(Vec::from_iter(
            [self.tid]
                .into_iter()
                .chain(all.filter(|&it| it != self.tid)),
        ))
    }

    pub fn make(&mut self, wanted: Move, is_interrupted: IsInterrupted) -> Result<Stop> {
        if self.user_pid != Some(self.pid) && self.replay.process(self.pid)?.is_some() {
            self.user_pid = Some(self.pid);
        }
        let stop = match wanted.thread.filter(|_| wanted.is_step) {
            Some(tid) => self.step(tid, wanted.is_backwards, is_interrupted)?,
            None => {
                let search = Search {
                    breakpoints: self.breakpoints.clone(),
                    ..self.search(wanted.thread)
                };
                self.run(search, wanted.is_backwards, is_interrupted)?
            }
        };
        match stop {
            Stop::Interrupted | Stop::NoHistory if self.user_pid == Some(self.pid) => {
                self.stay_in_process(wanted.thread)?
            }
            _ => self.follow_cpu(),
        }
        Ok(stop)
    }

    /// The machine has stopped anywhere, so the CPU may be at work for somebody else.
    fn stay_in_process(&mut self, moved: Option<u32>) -> Result<()> {
        let tids = self
            .replay
            .process(self.pid)?
            .map(|it| it.tids)
            .unwrap_or_default();
        let running = self.replay.running_tid();
        let mut choices = [moved, running, Some(self.tid)].into_iter().flatten();
        let alive = choices
            .find(|it| tids.contains(it))
            .or(tids.first().copied());
        self.tid = alive.or(running).unwrap_or_default();
        Ok(())
    }

    fn search(&self, only_thread: Option<u32>) -> Search {
        Search {
            pid: self.pid,
            only_thread,
            watchpoints: self.watchpoints.clone(),
            ..Search::default()
        }
    }

    /// A thread in user mode stays there: its system calls, faults and interrupts are stepped over.
    fn step(
        &mut self,
        tid: u32,
        is_backwards: bool,
        is_interrupted: IsInterrupted,
    ) -> Result<Stop> {
        let registers = self.replay.registers((self.pid, tid), false)?;
        let pc = registers.map_or(0, |it| it.general("rip"));
        let mode = match VirtAddr(pc).is_kernel() {
            true => Mode::Any,
            false => Mode::User,
        };
        loop {
            let from_ns = self.replay.now.ns;
            if self.step_without_search(tid, mode, is_backwards)? {
                return Ok(Stop::Stepped);
            }
            let search = Search {
                every_instruction: Some(mode),
                ..self.search(Some(tid))
            };
            let stop = self.run(search, is_backwards, is_interrupted)?;
            // If the kernel has come in between and the thread is where it was, it has not moved yet.
            let now = &self.replay.now;
            let is_retry = now.pc == pc && now.ns.abs_diff(from_ns) > INSTRUCTION_NS;
            if !(matches!(stop, Stop::Stepped) && is_retry) {
                return Ok(stop);
            }
        }
    }

    /// The CPU's next or previous instruction is nearly always the thread's. If it is not, this
    /// leaves the machine where it was, and returns false.
    fn step_without_search(&mut self, tid: u32, mode: Mode, is_backwards: bool) -> Result<bool> {
        let replay = &mut self.replay;
        if !self.watchpoints.is_empty() || replay.running_tid() != Some(tid) {
            return Ok(false);
        }
        let (ns, instructions) = (replay.now.ns, replay.now.instructions);
        replay.go_to(match is_backwards {
            true => ns - INSTRUCTION_NS,
            false => ns + INSTRUCTION_NS,
        })?;
        let has_stepped = replay.now.instructions.abs_diff(instructions) == 1
            && replay.running_tid() == Some(tid)
            && (mode == Mode::Any || !VirtAddr(replay.now.pc).is_kernel());
        if !has_stepped {
            replay.go_to(ns)?;
        }
        Ok(has_stepped)
    }

    fn run(
        &mut self,
        search: Search,
        is_backwards: bool,
        is_interrupted: IsInterrupted,
    ) -> Result<Stop> {
        match is_backwards {
            true => self.run_backwards(search, is_interrupted),
            false => self.run_forwards(search, is_interrupted),
        }
    }

    fn run_forwards(&mut self, mut search: Search, is_interrupted: IsInterrupted) -> Result<Stop> {
        search.instructions_from_ns = self.replay.now.ns + 1;
        let scouted = self.replay.scout(search, u64::MAX, is_interrupted)?;
        let Some(hit) = scouted.hit else {
            self.replay.go_to(scouted.reached_ns)?;
            return Ok(match scouted.was_interrupted {
                true => Stop::Interrupted,
                false => Stop::NoHistory,
            });
        };
        // gdb expects to stop once a watched access has been made.
        if let Cause::Watchpoint(watchpoint) = hit.cause {
            self.replay.go_to(hit.ns + INSTRUCTION_NS)?;
            return Ok(Stop::Watchpoint(watchpoint));
        }
        let stop = self.stop_before(&hit)?;
        // The first instruction of an interrupt's handler has the same time as the interrupted one.
        if self.replay.now.pc != hit.pc {
            self.replay.go_to(hit.ns + INSTRUCTION_NS)?;
        }
        Ok(stop)
    }

    fn run_backwards(&mut self, mut search: Search, is_interrupted: IsInterrupted) -> Result<Stop> {
        search.wants_last = true;
        let (mut until_ns, mut stretch_ns) = (self.replay.now.ns, FIRST_STRETCH_NS);
        while until_ns > self.replay.start_ns {
            self.replay.go_to(until_ns.saturating_sub(stretch_ns))?;
            let scouted = self
                .replay
                .scout(search.clone(), until_ns, is_interrupted)?;
            if scouted.was_interrupted {
                self.replay.go_to(until_ns)?;
                return Ok(Stop::Interrupted);
            } else if let Some(hit) = scouted.hit {
                return self.stop_before(&hit);
            }
            (until_ns, stretch_ns) = (self.replay.now.ns, stretch_ns * STRETCH_GROWTH);
        }
        Ok(Stop::NoHistory)
    }

    fn stop_before(&mut self, hit: &Hit) -> Result<Stop> {
        self.replay.go_to(hit.ns)?;
        Ok(match &hit.cause {
            Cause::Watchpoint(watchpoint) => Stop::Watchpoint(watchpoint.clone()),
            Cause::Breakpoint if self.replay.now.pc == hit.pc => Stop::Breakpoint,
            Cause::Breakpoint | Cause::Instruction => Stop::Stepped,
        })
    }
}

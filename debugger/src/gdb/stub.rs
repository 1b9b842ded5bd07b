//! Answers gdb's requests, through the traits of `gdbstub`.

use gdbstub::arch::{self, Arch};
use gdbstub::common::{Signal, Tid};
use gdbstub::stub::MultiThreadStopReason as StopReason;
use gdbstub::target::ext::base::BaseOps;
use gdbstub::target::ext::base::multithread::*;
use gdbstub::target::ext::base::reverse_exec::*;
use gdbstub::target::ext::breakpoints::*;
use gdbstub::target::ext::monitor_cmd::{ConsoleOutput, MonitorCmd, MonitorCmdOps};
use gdbstub::target::ext::target_description_xml_override::*;
use gdbstub::target::{Target, TargetError, TargetResult};
use linger_emulator::conversation::Watchpoint;

use super::layout;
use super::session::Session;
use crate::elf::Class;
use crate::moves::{Move, Stop};
use crate::{Error, Result};

/// gdb has no thread 0, so the idle task gets a number above those that Linux gives out.
const IDLE_TASK: Tid = Tid::new(1 << 30).unwrap();
const MAX_WATCHED_BYTES: u64 = 1 << 30;

pub enum X86 {}

impl Arch for X86 {
    type Usize = u64;
    type Registers = RegisterBytes;
    type BreakpointKind = usize;
    type RegId = ();
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RegisterBytes {
    pc: u64,
    bytes: Vec<u8>,
}

impl arch::Registers for RegisterBytes {
    type ProgramCounter = u64;

    fn pc(&self) -> u64 {
        self.pc
    }

    fn gdb_serialize(&self, write_byte: impl FnMut(Option<u8>)) {
        self.bytes.iter().copied().map(Some).for_each(write_byte);
    }

    /// The write that follows is refused.
    fn gdb_deserialize(&mut self, _: &[u8]) -> std::result::Result<(), ()> {
        Ok(())
    }
}

fn for_gdb(tid: u32) -> Tid {
    Tid::new(tid as usize).unwrap_or(IDLE_TASK)
}

fn in_guest(tid: Tid) -> u32 {
    if tid == IDLE_TASK {
        0
    } else {
        tid.get() as u32
    }
}

impl Session<'_> {
    /// Makes the move that gdb has asked for.
    pub fn run(&mut self, is_interrupted: &mut dyn FnMut() -> bool) -> Result<StopReason<u64>> {
        let stop = self.inferior.make(self.next_move, is_interrupted)?;
        let tid = for_gdb(self.inferior.tid);
        let signalled = |signal| StopReason::SignalWithThread { tid, signal };
        // gdb would see only half of such an address, find no breakpoint there, and run on.
        let is_too_wide =
            self.described_class.get() == Class::Bits32 && self.inferior.replay.now.pc >> 32 != 0;
        Ok(match stop {
            Stop::Breakpoint if is_too_wide => signalled(Signal::SIGTRAP),
            Stop::Stepped => signalled(Signal::SIGTRAP),
            Stop::Interrupted => signalled(Signal::SIGINT),
            Stop::Breakpoint => StopReason::SwBreak(tid),
            Stop::Watchpoint(it) => StopReason::Watch {
                tid,
                kind: match (it.sees_loads, it.sees_stores) {
                    (true, true) => WatchKind::ReadWrite,
                    (true, false) => WatchKind::Read,
                    (false, _) => WatchKind::Write,
                },
                addr: it.extent.start,
            },
            Stop::NoHistory => StopReason::ReplayLog {
                tid: Some(tid),
                pos: match self.next_move.is_backwards {
                    true => ReplayLogPosition::Begin,
                    false => ReplayLogPosition::End,
                },
            },
        })
    }
}

/// Declares that the session implements these extensions.
macro_rules! supports {
    ($($method:ident: $operations:ty),+ $(,)?) => {
        $(fn $method(&mut self) -> Option<$operations> {
            Some(self)
        })+
    };
}

impl Target for Session<'_> {
    type Arch = X86;
    type Error = Error;

    fn base_ops(&mut self) -> BaseOps<'_, X86, Error> {
        BaseOps::MultiThread(self)
    }

    supports! {
        support_breakpoints: BreakpointsOps<'_, Self>,
        support_monitor_cmd: MonitorCmdOps<'_, Self>,
        support_target_description_xml_override: TargetDescriptionXmlOverrideOps<'_, Self>,
    }
}

impl TargetDescriptionXmlOverride for Session<'_> {
    fn target_description_xml(
        &self,
        _: &[u8],
        offset: u64,
        length: usize,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        self.described_class.set(self.class);
        let xml = layout::description(self.class);
        let rest = xml.as_bytes().get(offset as usize..).unwrap_or_default();
        let size = rest.len().min(length).min(buffer.len());
        buffer[..size].copy_from_slice(&rest[..size]);
        Ok(size)
    }
}

/// Every write is refused, because the guest would then leave the path of the run.
impl MultiThreadBase for Session<'_> {
    fn read_registers(&mut self, out: &mut RegisterBytes, tid: Tid) -> TargetResult<(), Self> {
        let values = self.registers(in_guest(tid)).map_err(TargetError::Fatal)?;
        (out.pc, out.bytes) = (
            values.general("rip"),
            layout::bytes(self.described_class.get(), &values),
        );
        Ok(())
    }

    fn write_registers(&mut self, _: &RegisterBytes, _: Tid) -> TargetResult<(), Self> {
        Err(TargetError::NonFatal)
    }

    fn read_addrs(&mut self, start: u64, buffer: &mut [u8], _: Tid) -> TargetResult<usize, Self> {
        let extent = start..start.saturating_add(buffer.len() as u64);
        let read = self.inferior.replay.read(self.inferior.pid, extent, false);
        let bytes = read.map_err(TargetError::Fatal)?.bytes;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        Some(bytes.len())
            .filter(|&size| size > 0)
            .ok_or(TargetError::NonFatal)
    }

    fn write_addrs(&mut self, _: u64, _: &[u8], _: Tid) -> TargetResult<(), Self> {
        Err(TargetError::NonFatal)
    }

    fn list_active_threads(&mut self, list: &mut dyn FnMut(Tid)) -> Result<()> {
        self.inferior
            .threads()?
            .into_iter()
            .map(for_gdb)
            .for_each(list);
        Ok(())
    }

    supports!(support_resume: MultiThreadResumeOps<'_, Self>);
}

impl MultiThreadResume for Session<'_> {
    fn resume(&mut self) -> Result<()> {
        Ok(())
    }

    fn clear_resume_actions(&mut self) -> Result<()> {
        self.next_move = Move::default();
        Ok(())
    }

    /// gdb names a thread only if it expects no other to stop.
    fn set_resume_action_continue(&mut self, tid: Tid, _: Option<Signal>) -> Result<()> {
        self.next_move.thread.get_or_insert(in_guest(tid));
        Ok(())
    }

    supports! {
        support_single_step: MultiThreadSingleStepOps<'_, Self>,
        support_reverse_step: ReverseStepOps<'_, Tid, Self>,
        support_reverse_cont: ReverseContOps<'_, Tid, Self>,
        support_scheduler_locking: MultiThreadSchedulerLockingOps<'_, Self>,
    }
}

impl MultiThreadSchedulerLocking for Session<'_> {
    /// The other threads must run as they did. They only go unreported.
    fn set_resume_action_scheduler_lock(&mut self) -> Result<()> {
        Ok(())
    }
}

impl MultiThreadSingleStep for Session<'_> {
    fn set_resume_action_step(&mut self, tid: Tid, _: Option<Signal>) -> Result<()> {
        self.next_move = Move {
            is_backwards: false,
            is_step: true,
            thread: Some(in_guest(tid)),
        };
        Ok(())
    }
}

impl ReverseStep<Tid> for Session<'_> {
    fn reverse_step(&mut self, tid: Tid) -> Result<()> {
        self.set_resume_action_step(tid, None)?;
        self.next_move.is_backwards = true;
        Ok(())
    }
}

impl ReverseCont<Tid> for Session<'_> {
    fn reverse_cont(&mut self) -> Result<()> {
        self.clear_resume_actions()?;
        self.next_move.is_backwards = true;
        Ok(())
    }
}

impl Breakpoints for Session<'_> {
    supports! {
        support_sw_breakpoint: SwBreakpointOps<'_, Self>,
        support_hw_breakpoint: HwBreakpointOps<'_, Self>,
        support_hw_watchpoint: HwWatchpointOps<'_, Self>,
    }
}

fn remove<T: PartialEq>(all: &mut Vec<T>, unwanted: &T) -> bool {
    let index = all.iter().position(|it| it == unwanted);
    index.map(|index| all.remove(index)).is_some()
}

impl SwBreakpoint for Session<'_> {
    fn add_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        self.inferior.breakpoints.push(address);
        Ok(true)
    }

    fn remove_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        Ok(remove(&mut self.inferior.breakpoints, &address))
    }
}

impl HwBreakpoint for Session<'_> {
    fn add_hw_breakpoint(&mut self, address: u64, kind: usize) -> TargetResult<bool, Self> {
        self.add_sw_breakpoint(address, kind)
    }

    fn remove_hw_breakpoint(&mut self, address: u64, kind: usize) -> TargetResult<bool, Self> {
        self.remove_sw_breakpoint(address, kind)
    }
}

fn watchpoint(address: u64, size: u64, kind: WatchKind) -> Watchpoint {
    Watchpoint {
        extent: address..address.saturating_add(size),
        sees_loads: kind != WatchKind::Write,
        sees_stores: kind != WatchKind::Read,
    }
}

impl HwWatchpoint for Session<'_> {
    fn add_hw_watchpoint(
        &mut self,
        address: u64,
        size: u64,
        kind: WatchKind,
    ) -> TargetResult<bool, Self> {
        let fits = size <= MAX_WATCHED_BYTES;
        (self.inferior.watchpoints).extend(fits.then(|| watchpoint(address, size, kind)));
        Ok(fits)
    }

    fn remove_hw_watchpoint(
        &mut self,
        address: u64,
        size: u64,
        kind: WatchKind,
    ) -> TargetResult<bool, Self> {
        Ok(remove(
            &mut self.inferior.watchpoints,
            &watchpoint(address, size, kind),
        ))
    }
}

impl MonitorCmd for Session<'_> {
    fn handle_monitor_cmd(&mut self, command: &[u8], mut output: ConsoleOutput<'_>) -> Result<()> {
        // gdb refuses a long packet.
        for line in self
            .obey(&String::from_utf8_lossy(command))?
            .split_inclusive('\n')
        {
            output.write_raw(line.as_bytes());
            output.flush();
        }
        Ok(())
    }
}

//! What linger remembers about gdb, and the commands that keep gdb in step with the machine.

use std::cell::Cell;
use std::fs;
use std::path::PathBuf;

use linger_emulator::conversation::Registers;
use linger_introspection::VirtAddr;

use super::monitor::{Monitor, Reply};
use crate::elf::Class;
use crate::moves::{Inferior, Move};
use crate::symbols::{Symbols, quietly};
use crate::{Error, Result};

pub struct Session<'a> {
    pub inferior: Inferior<'a>,
    pub monitor: Monitor,
    pub symbols: Symbols<'a>,
    /// The script that gdb runs after each `monitor` command.
    pub update_script: PathBuf,
    /// The kind of registers that the thread has, and the kind that gdb was last told of.
    pub class: Class,
    pub described_class: Cell<Class>,
    /// The move that gdb has asked for last.
    pub next_move: Move,
}

impl Session<'_> {
    /// After a jump in time, gdb may ask about a thread before it has learnt that there is none. It
    /// cannot recover from an error then, so it gets the registers of the thread that has stopped.
    pub fn registers(&mut self, tid: u32) -> Result<Registers> {
        let inferior = &mut self.inferior;
        for tid in [tid, inferior.tid] {
            if let Some(registers) = inferior.replay.registers((inferior.pid, tid), false)? {
                return Ok(registers);
            }
        }
        Err(Error::Unreadable("the thread's registers"))
    }

    /// Gives the text to show to the user.
    pub fn obey(&mut self, command: &str) -> Result<String> {
        let reply = self.monitor.obey(command, &mut self.inferior)?;
        let commands = self.update(&reply)?;
        (fs::write(&self.update_script, commands))
            .map_err(|cause| Error::Host("write a script for gdb", cause))?;
        Ok(reply.text)
    }

    fn update(&mut self, reply: &Reply) -> Result<String> {
        let registers = self.registers(self.inferior.tid)?;
        let mut commands = String::new();
        if reply.has_moved {
            commands += &quietly("maintenance flush register-cache");
            commands += &quietly("maintenance flush dcache");
        }
        self.class = if registers.is_32_bit() {
            Class::Bits32
        } else {
            Class::Bits64
        };
        if self.described_class.get() != self.class {
            // This makes gdb ask for the description again.
            commands += "unset tdesc filename\n";
        }
        if reply.has_moved {
            // gdb numbers the threads itself, so the right one is known by its stack pointer.
            let is_it = format!("(unsigned long) $sp == {:#x}", registers.general("rsp"));
            let note = format!("set $linger_thread = {is_it} ? $_thread : $linger_thread");
            commands += &quietly(&format!("with language c -- thread apply all -q -s {note}"));
            commands += &quietly("thread $linger_thread");
        }
        let replay = &mut self.inferior.replay;
        let is_in_kernel = VirtAddr(registers.general("rip")).is_kernel();
        if is_in_kernel || reply.wants_kernel || self.symbols.has_kernel() {
            commands += &self.symbols.load_kernel(replay)?;
        }
        if let Some(process) = replay.process(self.inferior.pid)? {
            commands += &self.symbols.load_process(replay, &process)?;
        }
        if reply.has_moved {
            commands += "frame\n";
        }
        Ok(commands)
    }
}

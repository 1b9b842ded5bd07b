//! Turns calls of a few kernel functions into events about processes.

use std::cell::Cell;

use linger_introspection::{CpuState, OpenFile};

use crate::event::{Effect, Event};
use crate::observer::Heard;
use crate::scene::Scene;

const PROT_EXEC: u64 = 4;

#[derive(Clone, Copy)]
enum Call {
    Fork,
    Exit,
    Exec,
    Map,
    Protect,
}

/// The compiler cannot inline any of these, because each is large or is called from another file.
const FUNCTIONS: [(&str, Call); 5] = [
    ("wake_up_new_task", Call::Fork),
    ("do_exit", Call::Exit),
    ("begin_new_exec", Call::Exec),
    ("do_mmap", Call::Map),
    ("vma_set_page_prot", Call::Protect),
];

#[derive(Default)]
pub struct ProcessProbes {
    addresses: Vec<(u64, Call)>,
    /// The thread and the file of the latest `mmap` of code, which need not be announced twice.
    being_mapped: Cell<Option<(u32, OpenFile)>>,
}

impl ProcessProbes {
    pub fn is_armed(&self) -> bool {
        !self.addresses.is_empty()
    }

    pub fn arm(&mut self, scene: &mut Scene) -> Heard {
        for (name, call) in FUNCTIONS {
            let symbol = (scene.kernel.symbol(name)).ok_or_else(|| {
                format!("a process cannot be followed, as the kernel has no {name}")
            })?;
            scene.ask(Effect::ProbeInstruction(symbol.start));
            self.addresses.push((symbol.start, call));
        }
        Ok(())
    }

    pub fn watches(&self, pc: u64) -> bool {
        self.addresses.iter().any(|&(address, _)| address == pc)
    }

    /// Reads the arguments of the probed function at whose start the CPU stands.
    pub fn event(&self, scene: &Scene) -> Option<Event<'static>> {
        let &(_, call) = self
            .addresses
            .iter()
            .find(|(address, _)| *address == scene.pc())?;
        let guest = scene.inspector();
        let (task, registers) = (guest.task()?, &guest.cpu.registers);
        let (first, fourth) = (registers[CpuState::RDI], registers[CpuState::RCX]);
        match call {
            Call::Fork => Some(Event::Forked {
                parent: task,
                child: guest.task_at(first)?,
            }),
            Call::Exit => Some(match guest.process_is_ending()? {
                true => Event::Exiting(task),
                false => Event::ThreadExiting(task),
            }),
            Call::Exec => Some(Event::Executing(task)),
            Call::Map => {
                let file = OpenFile::at(first).filter(|_| fourth & PROT_EXEC != 0)?;
                self.being_mapped.set(Some((task.tid, file)));
                Some(Event::MappingCode { task, file })
            }
            // `mprotect` can make code of a mapping, and overlayfs maps another file than `mmap` was given.
            Call::Protect => {
                let file = guest.code_file_of(first)?;
                let is_new = self.being_mapped.take() != Some((task.tid, file));
                is_new.then_some(Event::MappingCode { task, file })
            }
        }
    }
}

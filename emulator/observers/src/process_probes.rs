//! Turns calls of a few kernel functions into events about processes.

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
}

/// The compiler cannot inline any of these, because each is called from another file.
const FUNCTIONS: [(&str, Call); 4] = [
    ("wake_up_new_task", Call::Fork),
    ("do_exit", Call::Exit),
    ("begin_new_exec", Call::Exec),
    ("do_mmap", Call::Map),
];

/// The address of each probed function.
#[derive(Default)]
pub struct ProcessProbes(Vec<(u64, Call)>);

impl ProcessProbes {
    pub fn is_armed(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn arm(&mut self, scene: &mut Scene) -> Heard {
        for (name, call) in FUNCTIONS {
            let symbol = (scene.kernel.symbol(name)).ok_or_else(|| {
                format!("a process cannot be followed, as the kernel has no {name}")
            })?;
            scene.ask(Effect::ProbeInstruction(symbol.start));
            self.0.push((symbol.start, call));
        }
        Ok(())
    }

    pub fn watches(&self, pc: u64) -> bool {
        self.0.iter().any(|&(address, _)| address == pc)
    }

    /// Reads the arguments of the probed function at whose start the CPU stands.
    pub fn event(&self, scene: &Scene) -> Option<Event<'static>> {
        let &(_, call) = self.0.iter().find(|(address, _)| *address == scene.pc())?;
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
                Some(Event::MappingCode { task, file })
            }
        }
    }
}

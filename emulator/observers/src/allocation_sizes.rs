//! Clears the taint of the size that a program asks `malloc` for, which is rule 5 of the taint policy.
//!
//! `malloc` adds that size to its pointers. One tainted size would taint every later block's address,
//! and then all that is read from those blocks, including keys that have nothing to do with the secret.

use linger_introspection::{AllocatorCall, CpuState, allocator_functions};
use linger_taint_engine::cpu::Cpu;
use linger_taint_engine::tag;

use crate::event::Event;
use crate::family::Family;
use crate::observer::{Heard, Observer};
use crate::program_functions::ProgramFunctions;
use crate::scene::Scene;

const ARGUMENTS: [usize; 3] = [CpuState::RDI, CpuState::RSI, CpuState::RDX];

/// There are no probes until something can be tainted.
#[derive(Default)]
pub struct AllocationSizes {
    functions: Option<ProgramFunctions>,
}

fn sizes_of(call: AllocatorCall) -> &'static [usize] {
    match call {
        AllocatorCall::Size => &ARGUMENTS[..1],
        AllocatorCall::CountAndSize => &ARGUMENTS[..2],
        AllocatorCall::AlignmentAndSize | AllocatorCall::BlockAndSize => &ARGUMENTS[1..2],
        AllocatorCall::PosixMemalign => &ARGUMENTS[2..],
        AllocatorCall::Free => &[],
    }
}

fn allocating() -> impl Iterator<Item = (&'static str, AllocatorCall)> {
    allocator_functions().filter(|&(_, call)| call != AllocatorCall::Free)
}

impl AllocationSizes {
    /// Tells whether [`Event::Reached`] matters here. Programs allocate all the time, so this looks
    /// at the tags of the arguments first.
    pub fn may_have_tainted_size(&self, pc: u64, cpu: &Cpu) -> bool {
        let tags = |&number: &usize| tag::union(cpu.tags(cpu.layout.general(number as u32), 8));
        ARGUMENTS.iter().any(|it| tags(it) != 0)
            && self.functions.as_ref().is_some_and(|it| it.may_stop_at(pc))
    }
}

impl Observer for AllocationSizes {
    fn hear(&mut self, event: Event, scene: &mut Scene, _: &Family) -> Heard {
        match (event, &mut self.functions) {
            (Event::TrackingBegan, None) => {
                let names = allocating().map(|(name, _)| name);
                self.functions = Some(ProgramFunctions::probe(names, scene));
            }
            (Event::MappingCode { task, file }, Some(functions)) => {
                functions.await_mapping(task, file, scene);
            }
            (Event::Reached, Some(functions)) => {
                let (memory, disk, pc) = (scene.cpu.memory, scene.cpu.root_disk, scene.pc());
                for found in functions.reached(scene) {
                    // A 32-bit program has other values in these registers, and another process may
                    // have other code at this address.
                    let cpu = &mut scene.cpu.registers;
                    if let Some((_, call)) = allocating().nth(found.index)
                        && cpu.runs_64_bit_code()
                        && scene.journal.contexts.code_at(memory, disk, pc) == Some(found.address)
                    {
                        for &number in sizes_of(call) {
                            cpu.tags_mut(cpu.layout.general(number as u32), 8).fill(0);
                        }
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn watches_instruction(&self, pc: u64) -> bool {
        self.functions
            .as_ref()
            .is_some_and(|it| it.awaits_mapping_at(pc))
    }

    fn watches_processes(&self) -> bool {
        self.functions.is_some()
    }
}

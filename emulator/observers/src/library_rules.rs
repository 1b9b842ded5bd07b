//! The rules of the taint policy that concern functions of the C library, and not instructions.
//!
//! Rule 5 clears the size that `malloc` is given. `malloc` adds that size to its pointers, so one
//! tainted size would taint every later block's address, and then all that is read from those blocks.
//!
//! Rule 6 treats a search of a clean table for a tainted character as a table lookup. Decoders of hex
//! and base64 find a digit's value that way, and the comparisons inside would lose its taint.

use linger_introspection::{AllocatorCall, CpuState, allocator_functions};
use linger_taint_engine::cpu::Cpu;
use linger_taint_engine::tag;

use crate::event::Event;
use crate::family::Family;
use crate::observer::{Heard, Observer};
use crate::program_functions::ProgramFunctions;
use crate::scene::Scene;

const ARGUMENTS: [usize; 3] = [CpuState::RDI, CpuState::RSI, CpuState::RDX];
/// Each takes the table first, and then the character.
const SEARCHES: [&str; 2] = ["strchr", "memchr"];
/// No alphabet is shorter than that of hex.
const LEAST_TABLE_BYTES: u64 = 16;

#[derive(Clone, Copy)]
enum Rule {
    /// These registers hold the size.
    CleanSize(&'static [usize]),
    TableSearch,
}

/// There are no probes until something can be tainted.
#[derive(Default)]
pub struct LibraryRules {
    functions: Option<ProgramFunctions>,
}

fn rules() -> impl Iterator<Item = (&'static str, Rule)> {
    let allocating = allocator_functions().filter_map(|(name, call)| {
        let sizes = match call {
            AllocatorCall::Size => &ARGUMENTS[..1],
            AllocatorCall::CountAndSize => &ARGUMENTS[..2],
            AllocatorCall::AlignmentAndSize | AllocatorCall::BlockAndSize => &ARGUMENTS[1..2],
            AllocatorCall::PosixMemalign => &ARGUMENTS[2..],
            AllocatorCall::Free => return None,
        };
        Some((name, Rule::CleanSize(sizes)))
    });
    allocating.chain(SEARCHES.map(|name| (name, Rule::TableSearch)))
}

fn tags_of<'a>(cpu: &'a mut Cpu, register: usize) -> &'a mut [u8] {
    cpu.tags_mut(cpu.layout.general(register as u32), 8)
}

impl Rule {
    /// The CPU is at the function's first instruction.
    fn apply(self, scene: &mut Scene) {
        match self {
            Self::CleanSize(sizes) => {
                (sizes.iter()).for_each(|&it| tags_of(&mut scene.cpu.registers, it).fill(0));
            }
            // The result is computed from the table's address, so it gets the tag from there.
            Self::TableSearch => {
                let table = scene.cpu.state().registers[CpuState::RDI];
                let is_clean =
                    (scene.ram_parts(table, LEAST_TABLE_BYTES)).all(|it| tag::union(it.1) == 0);
                let character = tags_of(&mut scene.cpu.registers, CpuState::RSI)[0];
                if is_clean {
                    tags_of(&mut scene.cpu.registers, CpuState::RDI)[0] |= character;
                }
            }
        }
    }
}

impl LibraryRules {
    pub fn has_function_at(&self, pc: u64) -> bool {
        self.functions.as_ref().is_some_and(|it| it.may_stop_at(pc))
    }

    /// Tells whether [`Event::Reached`] matters at such a function. Programs call them all the time,
    /// mostly with clean arguments.
    pub fn may_apply(cpu: &Cpu) -> bool {
        let tags = |&number: &usize| tag::union(cpu.tags(cpu.layout.general(number as u32), 8));
        ARGUMENTS.iter().any(|it| tags(it) != 0)
    }
}

impl Observer for LibraryRules {
    fn hear(&mut self, event: Event, scene: &mut Scene, _: &Family) -> Heard {
        match (event, &mut self.functions) {
            (Event::TrackingBegan, None) => {
                let names = rules().map(|(name, _)| name);
                self.functions = Some(ProgramFunctions::probe(names, scene));
            }
            (Event::MappingCode { task, file }, Some(functions)) => {
                functions.await_mapping(task, file, scene);
            }
            (Event::Reached, Some(functions)) => {
                for found in functions.reached(scene) {
                    // A 32-bit program has other values in these registers, and another process may
                    // have other code at this address.
                    if let Some((_, rule)) = rules().nth(found.index)
                        && scene.cpu.registers.runs_64_bit_code()
                        && scene.is_at(found.address)
                    {
                        rule.apply(scene);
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

//! Reads the arguments of the function at whose first instruction the CPU stands.

use linger_introspection::{CpuState, Inspector};

const RBX: usize = 3;
const C_REGISTERS: [usize; 6] = [
    CpuState::RDI,
    CpuState::RSI,
    CpuState::RDX,
    CpuState::RCX,
    8,
    9,
];
const GO_REGISTERS: [usize; 9] = [
    CpuState::RAX,
    RBX,
    CpuState::RCX,
    CpuState::RDI,
    CpuState::RSI,
    8,
    9,
    10,
    11,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    /// The System V ABI, which the kernel follows too.
    C,
    /// Go's register ABI. A slice takes three arguments: its pointer, length and capacity.
    Go,
}

impl Convention {
    /// `number` counts integers and pointers from 1.
    pub fn argument(self, number: usize, guest: &Inspector) -> Option<u64> {
        let (index, registers) = (number.checked_sub(1)?, &guest.cpu.registers);
        match (self, C_REGISTERS.get(index)) {
            _ if guest.cpu.is_32_bit => {
                guest.pointer((guest.cpu.stack_pointer() + 4 * number as u64).0)
            }
            (Self::Go, _) => Some(registers[*GO_REGISTERS.get(index)?]),
            (Self::C, Some(&register)) => Some(registers[register]),
            (Self::C, None) => {
                let above_return_address = 8 * (number - C_REGISTERS.len()) as u64;
                guest.word((guest.cpu.stack_pointer() + above_return_address).0)
            }
        }
    }
}

//! Holds the registers of one stack frame, as far as unwinding has recovered them.

use crate::linux::Guest;
use crate::linux::sched::SAVED_REGISTERS;
use crate::{CpuState, VirtAddr};

// Registers are indexed by their DWARF numbers.
pub const RAX: usize = 0;
pub const RDX: usize = 1;
pub const RDI: usize = 5;
pub const RBP: usize = 6;
pub const RSP: usize = 7;
pub const R10: usize = 10;
pub const R13: usize = 13;
pub const RIP: usize = 16;
pub const COUNT: usize = 17;
pub const CALLEE_SAVED: [usize; 6] = [3, RBP, 12, R13, 14, 15];

/// Maps a DWARF register number to an index in `CpuState::registers`.
const ENCODINGS: [usize; 16] = [0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15];

/// The member of `pt_regs` that holds the register with this DWARF number.
fn saved_as(number: usize) -> &'static str {
    (ENCODINGS.get(number)).map_or("pt_regs.ip", |&index| SAVED_REGISTERS[index])
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    pub values: [Option<u64>; COUNT],
    /// Whether rip is just past a call, instead of at the instruction that ran or was interrupted.
    pub after_call: bool,
    /// Whether the frame is a 32-bit program's.
    pub is_32_bit: bool,
    /// Where rip was read from, if that is not just below rsp.
    pub return_slot: Option<VirtAddr>,
    /// The `pt_regs` that rip and rsp were read from.
    pub saved_in: Option<VirtAddr>,
}

impl Registers {
    pub fn of(cpu: &CpuState) -> Self {
        let value = |number| ENCODINGS.get(number).map_or(cpu.rip, |&i| cpu.registers[i]);
        Self {
            values: std::array::from_fn(|number| Some(value(number))),
            is_32_bit: cpu.is_32_bit,
            ..Self::default()
        }
    }

    pub fn saved_in(guest: &Guest, pt_regs: VirtAddr) -> Self {
        Self {
            values: std::array::from_fn(|number| guest.get(pt_regs, saved_as(number))),
            after_call: false,
            is_32_bit: guest.saved_32_bit_code(pt_regs),
            return_slot: None,
            saved_in: Some(pt_regs),
        }
    }

    /// Takes rip and rsp from an interrupt's return frame, and keeps the other registers. Such a
    /// frame is the end of a `pt_regs` whose other fields are not filled in yet.
    pub fn returning_by(mut self, guest: &Guest, pt_regs: VirtAddr) -> Self {
        for number in [RIP, RSP] {
            self.values[number] = guest.get(pt_regs, saved_as(number));
        }
        (self.after_call, self.saved_in) = (false, Some(pt_regs));
        self.is_32_bit = guest.saved_32_bit_code(pt_regs);
        self
    }

    pub fn address(&self, number: usize) -> Option<VirtAddr> {
        Some(VirtAddr((*self.values.get(number)?)?))
    }

    /// An address inside this frame's current instruction. A return address is moved back by one,
    /// because a call may be the last instruction of its function.
    pub fn instruction(&self) -> Option<VirtAddr> {
        Some(self.address(RIP)? - u64::from(self.after_call))
    }

    /// A caller's frame in which only rip, rsp and perhaps rbp are known.
    pub fn caller(rip: u64, rsp: VirtAddr, rbp: Option<u64>) -> Self {
        let mut values = [None; COUNT];
        (values[RIP], values[RSP], values[RBP]) = (Some(rip), Some(rsp.0), rbp);
        Self {
            values,
            after_call: true,
            ..Self::default()
        }
    }

    /// Finds the caller's frame, assuming that rbp is a frame pointer.
    pub fn by_frame_pointer(&self, mut word: impl FnMut(VirtAddr) -> Option<u64>) -> Option<Self> {
        let frame = self.address(RBP)?;
        let size = if self.is_32_bit { 4 } else { 8 };
        (frame.0.is_multiple_of(size) && frame >= self.address(RSP)?).then_some(())?;
        Some(Self {
            is_32_bit: self.is_32_bit,
            ..Self::caller(word(frame + size)?, frame + 2 * size, word(frame))
        })
    }
}

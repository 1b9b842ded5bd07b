//! Says which memory a call is about to give back, in a process (`user`), in shared memory
//! (`shared`) or in the kernel (`kernel`).
//!
//! These questions are asked at every free, so none of them walks a list of the kernel's.

mod kernel;
mod shared;
mod user;

pub use kernel::SlabObject;
pub use shared::{Segment, SegmentFolio};
pub use user::{Backing, Unmapping, UserRange};

use crate::linux::Guest;
use crate::paging::AddressSpace;
use crate::{CpuState, Kernel, PhysAddr, PhysicalMemory, Task, VirtAddr};

/// The registers that hold a function's arguments, in order.
const ARGUMENTS: [usize; 5] = [
    CpuState::RDI,
    CpuState::RSI,
    CpuState::RDX,
    CpuState::RCX,
    8,
];

/// A view of a guest that has stopped where a call begins or returns.
pub struct ReleaseInspector<'a> {
    guest: Guest<'a>,
    pub cpu: CpuState,
}

impl<'a> ReleaseInspector<'a> {
    pub fn new(kernel: &'a Kernel, memory: &'a dyn PhysicalMemory, cpu: CpuState) -> Self {
        let guest = Guest::new(kernel, memory).on_cpu(cpu.index);
        Self { guest, cpu }
    }

    pub fn task(&self) -> Option<Task> {
        self.guest.running_task(&self.cpu)
    }

    /// The arguments of the function at whose first instruction the CPU stands.
    pub fn arguments(&self) -> [u64; 5] {
        let on_stack = |index| {
            self.space()
                .pointer(self.cpu.stack_pointer() + 4 * (index as u64 + 1))
        };
        match self.cpu.is_32_bit {
            true => std::array::from_fn(|index| on_stack(index).unwrap_or(0)),
            false => ARGUMENTS.map(|register| self.cpu.registers[register]),
        }
    }

    /// The address to which that function will return.
    pub fn return_address(&self) -> Option<u64> {
        self.space().pointer(self.cpu.stack_pointer())
    }

    pub fn translate(&self, address: VirtAddr) -> Option<PhysAddr> {
        match address.is_kernel() {
            true => self.guest.physical(address),
            false => self.space().translate(address),
        }
    }

    fn space(&self) -> AddressSpace<'a> {
        self.guest.space_of(&self.cpu)
    }
}

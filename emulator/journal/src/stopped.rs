//! What the journal is shown of the machine while the guest is stopped.

use linger_introspection::{CpuState, Disk, PhysAddr, PhysicalMemory};
use linger_taint_engine::cpu::{Cpu, Layout};

/// The number of one of the guest's CPUs, counted from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuIndex(pub u8);

/// How far a CPU has got. This mirrors `struct linger_position`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Position {
    /// The virtual address of the instruction.
    pub pc: u64,
    /// How many instructions the guest has run before that one.
    pub instructions: u64,
    /// The guest's clock at that instruction.
    pub ns: u64,
}

/// The guest's RAM together with its shadow.
pub trait TaggedMemory: PhysicalMemory {
    /// Gives the tags of bytes within one page, or `None` if the bytes are not RAM.
    fn tags_at(&self, start: PhysAddr, size: usize) -> Option<&[u8]>;
}

/// A CPU that is stopped at an instruction, with the memory and the disk that it sees.
pub struct StoppedCpu<'a> {
    pub index: CpuIndex,
    pub registers: Cpu<'a>,
    pub position: Position,
    pub memory: &'a dyn TaggedMemory,
    /// Unwinding a call stack needs the files of the code that is on it.
    pub root_disk: &'a dyn Disk,
}

impl<'a> StoppedCpu<'a> {
    /// The memory, and the number of the CPU from which it is seen.
    pub fn view(&self) -> (&'a dyn PhysicalMemory, u8) {
        (self.memory, self.index.0)
    }

    pub fn state(&self) -> CpuState {
        cpu_state(
            self.index,
            self.registers.layout,
            self.registers.state,
            self.position.pc,
        )
    }
}

/// Picks what introspection needs out of a CPU's raw state, for the instruction at `pc`.
pub fn cpu_state(index: CpuIndex, layout: &Layout, state: &[u8], pc: u64) -> CpuState {
    /// The low bits of QEMU's `hflags` hold the privilege level.
    const PRIVILEGE_MASK: u8 = 3;
    let word = |offset: u32| {
        let bytes = state[offset as usize..].first_chunk();
        u64::from_le_bytes(*bytes.expect("the layout lies within the state"))
    };
    /// This bit of `hflags` is set in a 64-bit code segment.
    const CODE_64: u64 = 1 << 15;
    CpuState {
        index: index.0,
        is_32_bit: word(layout.hflags) & CODE_64 == 0,
        cr3: word(layout.cr3),
        rip: pc,
        registers: std::array::from_fn(|number| word(layout.general(number as u32))),
        privilege: word(layout.hflags) as u8 & PRIVILEGE_MASK,
        gs_base: word(layout.gs_base),
        kernel_gs_base: word(layout.kernel_gs_base),
    }
}

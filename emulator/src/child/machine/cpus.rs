//! The state of each CPU and its shadow, reached by the CPU's index.
#![allow(unsafe_code, reason = "QEMU owns this memory")]

use std::ops::Range;
use std::ptr::NonNull;
use std::slice;

use linger_introspection::CpuState;
use linger_journal::{CpuIndex, cpu_state};
use linger_taint_engine::cpu::{Cpu, Layout};

use crate::child::qemu::{CodeSite, Qemu};

pub struct Cpus {
    qemu: Qemu,
    layout: Layout,
    /// Where each CPU's state starts. QEMU calls that `env`.
    states: Vec<NonNull<u8>>,
}

impl Cpus {
    /// # Safety
    /// The conditions of `Machine::new` must hold.
    pub(super) unsafe fn new(qemu: Qemu, layout: Layout) -> Self {
        let states = (0..).map_while(|index| (qemu.cpu_state)(index)).collect();
        Self {
            qemu,
            layout,
            states,
        }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn all(&self) -> impl Iterator<Item = CpuIndex> + use<> {
        (0..self.states.len() as u8).map(CpuIndex)
    }

    /// Gives the CPU whose turn it is.
    pub fn running(&self) -> CpuIndex {
        // This is asked at every tainted access, so the call into QEMU is saved where possible.
        match self.states.len() {
            1 => CpuIndex(0),
            _ => CpuIndex((self.qemu.running_cpu)() as u8),
        }
    }

    pub fn registers(&mut self, cpu: CpuIndex) -> Cpu<'_> {
        let start = self.states[usize::from(cpu.0)].as_ptr();
        // SAFETY: a CPU is never unplugged. It is not running, and `self` is borrowed exclusively.
        let state = unsafe { slice::from_raw_parts_mut(start, self.layout.size()) };
        Cpu {
            layout: &self.layout,
            state,
        }
    }

    /// Gives the bytes and the tags of one register.
    pub fn register(&self, cpu: CpuIndex, range: Range<u32>) -> (&[u8], &[u8]) {
        let at = |offset: u32| &self.bytes(cpu)[offset as usize..][..range.len()];
        (at(range.start), at(self.layout.shadow + range.start))
    }

    /// Gives the state that introspection needs, for the instruction at `pc`.
    pub fn state(&self, cpu: CpuIndex, pc: u64) -> CpuState {
        cpu_state(cpu, &self.layout, self.bytes(cpu), pc)
    }

    /// Gives the state of each CPU that waits for its turn.
    pub fn waiting(&self) -> impl Iterator<Item = CpuState> {
        let others = self.all().filter(|&cpu| cpu != self.running());
        others.map(|cpu| self.state(cpu, self.qemu.position_at(cpu, CodeSite::NONE).pc))
    }

    fn bytes(&self, cpu: CpuIndex) -> &[u8] {
        let start = self.states[usize::from(cpu.0)].as_ptr();
        // SAFETY: a CPU is never unplugged. It is not running, and writers need `&mut self`.
        unsafe { slice::from_raw_parts(start, self.layout.size()) }
    }
}

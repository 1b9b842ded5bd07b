//! Gathers a thread's registers, from the CPU or from where the kernel has saved them.

use std::ops::Range;

use linger_introspection::{SavedRegisters, SavedVectors, XSAVE_BYTES};
use linger_journal::CpuIndex;
use linger_taint_engine::cpu::X87_BYTES;

use crate::child::machine::Machine;
use crate::child::qemu::CodeSite;
use crate::child::qemu::abi::SpecialRegisters;
use crate::conversation::Registers;

/// In QEMU's state, a byte for each x87 register says whether it is empty. They lie this far from `fpstt`.
const X87_TAGS: u32 = 8;
/// The bits of the x87, SSE and AVX registers in an `xsave` header.
const ALL_COMPONENTS: u8 = 0b111;
const INITIAL_X87_CONTROL: u16 = 0x37f;

pub fn on_cpu(machine: &Machine, cpu: CpuIndex) -> Registers {
    let special = special(machine, cpu);
    let state = (machine.cpus).state(cpu, machine.qemu.position_at(cpu, CodeSite::NONE).pc);
    let [es, cs, ss, ds, fs, gs] = special.selectors.map(u64::from);
    let [
        rax,
        rcx,
        rdx,
        rbx,
        rsp,
        rbp,
        rsi,
        rdi,
        r8,
        r9,
        r10,
        r11,
        r12,
        r13,
        r14,
        r15,
    ] = state.registers;
    let (no_system_call, rip, flags) = (u64::MAX, state.rip, special.flags);
    Registers {
        pt_regs: [
            r15,
            r14,
            r13,
            r12,
            rbp,
            rbx,
            r11,
            r10,
            r9,
            r8,
            rax,
            rcx,
            rdx,
            rsi,
            rdi,
            no_system_call,
            rip,
            cs,
            flags,
            rsp,
            ss,
        ],
        segment_bases: [special.fs_base, state.gs_base],
        selectors: [ds, es, fs, gs],
        xsave: vectors_on_cpu(machine, cpu),
    }
}

pub fn saved(machine: &Machine, saved: SavedRegisters) -> Registers {
    Registers {
        pt_regs: saved.pt_regs,
        segment_bases: saved.segment_bases,
        selectors: [0; 4],
        xsave: match saved.vectors {
            SavedVectors::Xsave(area) => with_initial_values(area.to_vec()),
            SavedVectors::OnCpu(cpu) => vectors_on_cpu(machine, CpuIndex(cpu)),
        },
    }
}

fn special(machine: &Machine, cpu: CpuIndex) -> SpecialRegisters {
    let mut special = SpecialRegisters::default();
    (machine.qemu.special_registers)(cpu.0.into(), &mut special);
    special
}

fn vectors_on_cpu(machine: &Machine, cpu: CpuIndex) -> Vec<u8> {
    let (cpus, layout, special) = (&machine.cpus, machine.cpus.layout(), special(machine, cpu));
    let state = |start: u32, size: usize| cpus.register(cpu, start..start + size as u32).0;
    let mut area = vec![0; XSAVE_BYTES];
    let mut put = |at: usize, bytes: &[u8]| area[at..][..bytes.len()].copy_from_slice(bytes);

    let emptiness = state(layout.fpstt + X87_TAGS, 8).iter().rev();
    let in_use = emptiness.fold(0, |bits, &is_empty| bits << 1 | u8::from(is_empty == 0));
    put(0, &special.x87_control.to_le_bytes());
    put(2, &special.x87_status.to_le_bytes());
    put(4, &[in_use]);
    put(Registers::MXCSR, &special.mxcsr.to_le_bytes());
    let top = u32::from(state(layout.fpstt, 1)[0]);
    for depth in 0..8 {
        put(
            Registers::X87 + 16 * depth as usize,
            state(layout.x87(top + depth), X87_BYTES),
        );
    }
    for number in 0..16 {
        let (low, high) = state(layout.vector(number), 32).split_at(16);
        put(Registers::XMM + 16 * number as usize, low);
        put(Registers::YMM_HIGH + 16 * number as usize, high);
    }
    put(Registers::HEADER, &[ALL_COMPONENTS]);
    area
}

/// `xsave` does not store registers that have their initial values, so stale bytes may stand for them.
fn with_initial_values(mut area: Vec<u8>) -> Vec<u8> {
    let stored = std::mem::replace(&mut area[Registers::HEADER], ALL_COMPONENTS);
    let parts: [(u8, Range<usize>); 4] = [
        (1, 0..Registers::MXCSR),
        (1, Registers::X87..Registers::XMM),
        (2, Registers::XMM..Registers::XMM + 256),
        (4, Registers::YMM_HIGH..XSAVE_BYTES),
    ];
    for (_, part) in parts.into_iter().filter(|(bit, _)| stored & bit == 0) {
        area[part].fill(0);
    }
    if stored & 1 == 0 {
        area[..2].copy_from_slice(&INITIAL_X87_CONTROL.to_le_bytes());
    }
    area[Registers::HEADER + 1..Registers::YMM_HIGH].fill(0);
    area
}

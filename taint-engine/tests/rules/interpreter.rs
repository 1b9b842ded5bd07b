//! Runs a block with its shadow ops, as QEMU would.

use linger_taint_engine::cpu::{Cpu, Layout, little_endian, slot};
use linger_taint_engine::helpers::{CallSites, Transfers};
use linger_taint_engine::ir::{Block, Op, Opcode, Temp, TempInfo, TempKind};
use linger_taint_engine::pass::Pass;
use linger_taint_engine::tag;

use crate::arithmetic::compute;

pub const LAYOUT: Layout = Layout {
    shadow: 2048,
    slots: 4096,
    regs: 0,
    hflags: 136,
    cr3: 144,
    gs_base: 152,
    kernel_gs_base: 160,
    xcr0: 168,
    fpstt: 176,
    fpregs: 192,
    ft0: 320,
    xmm_regs: 384,
    xmm_t0: 1408,
    mmx_t0: 1472,
};
/// A global that holds no data, like the lazy flags.
pub const FLAGS_OFFSET: u32 = 128;
pub const MEMORY_BYTES: usize = 256 + 16;

type Value = [u8; 32];

#[derive(Clone, Debug)]
pub struct Machine {
    pub state: Vec<u8>,
    /// Addresses wrap at 256.
    pub memory: Vec<u8>,
    pub memory_tags: Vec<u8>,
}

impl Machine {
    pub fn new() -> Self {
        Self {
            state: vec![0; LAYOUT.size()],
            memory: vec![0; MEMORY_BYTES],
            memory_tags: vec![0; MEMORY_BYTES],
        }
    }

    pub fn cpu(&mut self) -> Cpu<'_> {
        Cpu {
            layout: &LAYOUT,
            state: &mut self.state,
        }
    }
}

/// A block after the pass.
pub struct Program {
    temps: Vec<TempInfo>,
    ops: Vec<Op>,
    sites: CallSites,
}

impl Program {
    pub fn new(block: &Block) -> Self {
        let (mut pass, mut sites) = (Pass::new(LAYOUT), CallSites::default());
        let additions = pass.instrument(block, false, &mut sites).unwrap();
        let mut ops = Vec::new();
        for index in 0..=block.ops.len() {
            let added = additions.ops.iter().filter(|(before, _)| *before == index);
            ops.extend(added.map(|(_, op)| op).chain(block.ops.get(index)));
        }
        Self {
            temps: [&block.temps[..], &additions.temps].concat(),
            ops,
            sites,
        }
    }

    pub fn run(&self, machine: &Machine) -> Machine {
        // A temp that is read before it is written holds rubbish, as in QEMU.
        let values = vec![[0xa5; 32]; self.temps.len()];
        let mut run = Run {
            program: self,
            machine: machine.clone(),
            values,
            tracks: false,
        };
        self.ops.iter().for_each(|op| run.step(op));
        run.machine
    }
}

struct Run<'a> {
    program: &'a Program,
    machine: Machine,
    values: Vec<Value>,
    tracks: bool,
}

fn padded(bytes: &[u8]) -> Value {
    let mut value = [0; 32];
    value[..bytes.len()].copy_from_slice(bytes);
    value
}

impl Run<'_> {
    fn get(&mut self, temp: Temp) -> Value {
        let TempInfo { kind, ty } = self.program.temps[temp.index()];
        let mut value = match kind {
            TempKind::Constant(word) => padded(&word.to_le_bytes().repeat(4)),
            TempKind::Global(offset) => padded(self.machine.cpu().bytes(offset, 8)),
            TempKind::Env => [0; 32],
            _ => self.values[temp.index()],
        };
        value[ty.bytes() as usize..].fill(0);
        value
    }

    fn word(&mut self, temp: Temp) -> u64 {
        little_endian(&self.get(temp)[..8])
    }

    fn set(&mut self, temp: Temp, bytes: &[u8]) {
        match self.program.temps[temp.index()].kind {
            TempKind::Global(offset) => {
                self.machine
                    .cpu()
                    .bytes_mut(offset, 8)
                    .copy_from_slice(&padded(bytes)[..8]);
            }
            TempKind::Scratch | TempKind::Local => self.values[temp.index()] = padded(bytes),
            other => panic!("an op writes to {other:?}"),
        }
    }

    fn step(&mut self, op: &Op) {
        let width = op.ty.bytes() as usize;
        let size_or_all = |size: Option<u8>| size.map_or(width, usize::from);
        match op.opcode {
            // Branches are never taken, and helpers change no data.
            Opcode::InstructionStart | Opcode::Label | Opcode::Control | Opcode::Call => {}
            Opcode::Track => self.tracks = true,
            Opcode::Model => {
                let site = self.program.sites.get(op.constant(0) as u32);
                site.run(&mut self.machine.cpu(), &mut Transfers::default())
                    .unwrap();
            }
            Opcode::Load | Opcode::Store => self.access(op),
            Opcode::StoreEnv { size } => {
                let (value, size) = (self.get(op.input(0)), size_or_all(size));
                let offset = (self.word(op.input(1)) + op.constant(0)) as u32;
                self.machine
                    .cpu()
                    .bytes_mut(offset, size)
                    .copy_from_slice(&value[..size]);
            }
            Opcode::LoadEnv { size, signed } => {
                let offset = (self.word(op.input(0)) + op.constant(0)) as u32;
                let bytes = self.machine.cpu().bytes(offset, size_or_all(size)).to_vec();
                self.set_extended(op.output(0), &bytes, signed);
            }
            Opcode::Dup | Opcode::DupEnv => {
                let lane = usize::from(op.lane_bytes);
                let source = match op.opcode {
                    Opcode::Dup => self.get(op.input(0))[..lane].to_vec(),
                    _ => self
                        .machine
                        .cpu()
                        .bytes(op.constant(0) as u32, lane)
                        .to_vec(),
                };
                self.set(op.output(0), &source.repeat(width / lane));
            }
            _ => {
                let lane = if op.ty.is_vector() {
                    op.lane_bytes.into()
                } else {
                    width
                };
                let inputs: Vec<Value> = op.all_inputs().map(|input| self.get(input)).collect();
                let mut results = [Vec::new(), Vec::new()];
                for at in (0..width).step_by(lane) {
                    let size = if op.ty.is_vector() { lane } else { 8 };
                    let word = |index: usize| {
                        inputs
                            .get(index)
                            .map_or(0, |value| little_endian(&value[at..at + size]))
                    };
                    let result = compute(op, 8 * lane as u32, [0, 1, 2, 3].map(word));
                    results[0].extend(&result.to_le_bytes()[..lane]);
                    results[1].extend(&(result >> (8 * lane)).to_le_bytes()[..lane]);
                }
                op.all_outputs()
                    .zip(results)
                    .for_each(|(temp, bytes)| self.set(temp, &bytes));
            }
        }
    }

    fn set_extended(&mut self, temp: Temp, bytes: &[u8], is_signed: bool) {
        let is_negative = is_signed && bytes[bytes.len() - 1] >= 0x80;
        let mut value = [if is_negative { 0xff } else { 0 }; 32];
        value[..bytes.len()].copy_from_slice(bytes);
        self.set(temp, &value);
    }

    fn access(&mut self, op: &Op) {
        let access = op.access();
        let (size, is_tracked) = (access.size as usize, std::mem::take(&mut self.tracks));
        let address = self.word(op.input(usize::from(op.inputs) - 1)) as usize % 256;
        let span = address..address + size;
        if op.opcode == Opcode::Store {
            assert!(is_tracked, "a store would leave a stale shadow");
            let halves = op
                .all_inputs()
                .flat_map(|input| self.word(input).to_le_bytes());
            let mut bytes: Vec<u8> = halves.take(size).collect();
            if access.swapped {
                bytes.reverse();
            }
            self.machine.memory[span.clone()].copy_from_slice(&bytes);
            let tags = self.machine.cpu().slot_tags(size).to_vec();
            return self.machine.memory_tags[span].copy_from_slice(&tags);
        }

        let mut bytes = self.machine.memory[span.clone()].to_vec();
        if is_tracked {
            let address_tag = tag::union(&self.machine.cpu().slot(slot::TAGS).to_le_bytes());
            let by_address = tag::through_address(address_tag, &bytes);
            let tags = self.machine.memory_tags[span]
                .iter()
                .map(|tag| tag | by_address);
            let tags = padded(&tags.collect::<Vec<_>>());
            self.machine
                .cpu()
                .slot_tags(16)
                .copy_from_slice(&tags[..16]);
        }
        if access.swapped {
            bytes.reverse();
        }
        for (output, half) in op.all_outputs().zip(bytes.chunks(8)) {
            self.set_extended(output, half, access.signed);
        }
    }
}

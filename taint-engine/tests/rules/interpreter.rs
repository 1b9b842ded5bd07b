//! Runs a block with its shadow ops, as QEMU would.

use linger_taint_engine::cpu::{Cpu, Layout, little_endian, slot};
use linger_taint_engine::helpers::{Sites, Transfers};
use linger_taint_engine::ir::{
    BSWAP_SIGN_EXTEND, Block, EQUAL, Kind, Lanewise, Op, Opcode, Shift, Temp, TempInfo, Type,
    low_bytes,
};
use linger_taint_engine::pass::Pass;
use linger_taint_engine::tag;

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
    sites: Sites,
}

impl Program {
    pub fn new(block: &Block) -> Self {
        let (mut pass, mut sites) = (Pass::new(LAYOUT), Sites::default());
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

fn signed(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)) as i64 >> (64 - bits)
}

fn extended(value: u64, bits: u32, is_signed: bool) -> u64 {
    if is_signed {
        signed(value, bits) as u64
    } else {
        value << (64 - bits) >> (64 - bits)
    }
}

impl Run<'_> {
    fn get(&mut self, temp: Temp) -> Value {
        let TempInfo { kind, ty } = self.program.temps[temp.index()];
        let mut value = match kind {
            Kind::Constant(word) => padded(&word.to_le_bytes().repeat(4)),
            Kind::Global(offset) => padded(self.machine.cpu().bytes(offset, 8)),
            Kind::Env => [0; 32],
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
            Kind::Global(offset) => {
                self.machine
                    .cpu()
                    .bytes_mut(offset, 8)
                    .copy_from_slice(&padded(bytes)[..8]);
            }
            Kind::Scratch | Kind::Local => self.values[temp.index()] = padded(bytes),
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

fn shift(kind: Shift, bits: u32, value: u64, count: u64) -> u64 {
    let count = (count % u64::from(bits)) as u32;
    let wide = u128::from(value);
    match kind {
        Shift::Left => value << count,
        Shift::Right => value >> count,
        Shift::Arithmetic => (signed(value, bits) >> count) as u64,
        Shift::RotateLeft => (wide << count | wide >> (bits - count)) as u64,
        Shift::RotateRight => (wide >> count | wide << (bits - count)) as u64,
    }
}

fn lanewise(kind: Lanewise, bits: u32, a: u64, b: u64) -> u64 {
    let number = |value, is_signed| match is_signed {
        true => i128::from(signed(value, bits)),
        false => i128::from(value),
    };
    let saturate = |value: i128, is_signed| match is_signed {
        true => value.clamp(-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
        false => value.clamp(0, (1 << bits) - 1),
    };
    (match kind {
        Lanewise::Abs => number(a, true).abs(),
        Lanewise::Min { signed } => number(a, signed).min(number(b, signed)),
        Lanewise::Max { signed } => number(a, signed).max(number(b, signed)),
        Lanewise::SaturatingAdd { signed } => {
            saturate(number(a, signed) + number(b, signed), signed)
        }
        Lanewise::SaturatingSub { signed } => {
            saturate(number(a, signed) - number(b, signed), signed)
        }
    }) as u64
}

/// One lane's result. An op with two outputs has the second above the first.
fn compute(op: &Op, bits: u32, [a, b, c, d]: [u64; 4]) -> u128 {
    use Opcode::*;
    let join = |low: u64, high: u64| u128::from(low) | u128::from(high) << bits;
    let (position, length) = (op.constant(0) as u32, op.constant(1) as u32);
    let holds = || {
        if op.constant(0) == EQUAL {
            a == b
        } else {
            a < b
        }
    };
    u128::from(match op.opcode {
        Add2 => return join(a, b).wrapping_add(join(c, d)),
        Sub2 => return join(a, b).wrapping_sub(join(c, d)),
        MulWide { signed: false } => return u128::from(a) * u128::from(b),
        MulWide { .. } => {
            return (i128::from(signed(a, bits)) * i128::from(signed(b, bits))) as u128;
        }
        Mov | LowHalf => a,
        HighHalf => a >> 32,
        Not => !a,
        And => a & b,
        AndNot => a & !b,
        Or => a | b,
        OrNot => a | !b,
        Xor => a ^ b,
        Eqv => !(a ^ b),
        Nand => !(a & b),
        Nor => !(a | b),
        Neg => a.wrapping_neg(),
        Add => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        Shift(kind) => shift(kind, bits, a, b),
        ShiftLanes(kind) => {
            assert!(op.lane_bytes > 1, "the host cannot shift bytes");
            shift(kind, bits, a, op.constant(0))
        }
        Deposit => {
            let field = extended(u64::MAX, length, false) << position;
            a & !field | b << position & field
        }
        Extract { signed } => extended(a >> position, length, signed),
        Extract2 => (join(a, b) >> position) as u64,
        Extend { from, signed } => extended(a, 8 * u32::from(from), signed),
        Widen { signed } => extended(a, 32, signed),
        Bswap(size) => {
            let swapped = (a & low_bytes(size.into())).swap_bytes() >> (64 - 8 * size);
            extended(
                swapped,
                8 * u32::from(size),
                op.constant(0) & BSWAP_SIGN_EXTEND != 0,
            )
        }
        PopCount => a.count_ones().into(),
        LeadingZeros | TrailingZeros if a == 0 => b,
        LeadingZeros => (a.leading_zeros() + bits - 64).into(),
        TrailingZeros => a.trailing_zeros().into(),
        SetCond => holds().into(),
        NegSetCond | CompareLanes => u64::from(holds()).wrapping_neg(),
        MovCond if holds() => c,
        MovCond => d,
        Lanewise(kind) => lanewise(kind, bits, a, b),
        other => unreachable!("{other:?} does not only compute"),
    })
}

/// Builds blocks over [`LAYOUT`], with the globals that QEMU has.
pub struct Builder {
    pub block: Block,
}

impl Builder {
    pub const ENV: Temp = Temp(0);
    pub const FLAGS: Temp = Temp(33);

    pub fn new() -> Self {
        let mut builder = Self {
            block: Block::default(),
        };
        builder.temp(Kind::Env, Type::I64);
        for base in [0, LAYOUT.shadow] {
            for number in 0..16 {
                builder.temp(Kind::Global(base + LAYOUT.general(number)), Type::I64);
            }
        }
        builder.temp(Kind::Global(FLAGS_OFFSET), Type::I64);
        builder
    }

    pub fn general(number: u32) -> Temp {
        Temp(1 + number)
    }

    pub fn temp(&mut self, kind: Kind, ty: Type) -> Temp {
        self.block.temps.push(TempInfo { kind, ty });
        Temp(self.block.temps.len() as u32 - 1)
    }

    pub fn constant(&mut self, ty: Type, value: u64) -> Temp {
        self.temp(Kind::Constant(value), ty)
    }

    pub fn op(
        &mut self,
        opcode: Opcode,
        ty: Type,
        outputs: &[Temp],
        inputs: &[Temp],
        constants: &[u64],
    ) {
        self.block
            .ops
            .push(Op::new(opcode, ty, outputs, inputs, constants));
    }

    /// A new temp with the start of a vector register in it.
    pub fn read_vector(&mut self, number: u32, ty: Type) -> Temp {
        let (temp, load) = (
            self.temp(Kind::Local, ty),
            Opcode::LoadEnv {
                size: None,
                signed: false,
            },
        );
        self.op(
            load,
            ty,
            &[temp],
            &[Self::ENV],
            &[LAYOUT.vector(number).into()],
        );
        temp
    }

    pub fn write_vector(&mut self, number: u32, temp: Temp) {
        let (ty, store) = (
            self.block.temps[temp.index()].ty,
            Opcode::StoreEnv { size: None },
        );
        self.op(
            store,
            ty,
            &[],
            &[temp, Self::ENV],
            &[LAYOUT.vector(number).into()],
        );
    }
}

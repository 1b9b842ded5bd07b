//! Tests each op's rule alone. Inputs come from vector registers 0 to 3, and outputs go to 4 and 5.

use linger_taint_engine::ir::{
    BSWAP_SIGN_EXTEND, BSWAP_ZERO_EXTEND, EQUAL, Opcode, TempKind, ValueType,
};
use linger_taint_engine::opcodes::{OpcodeStatus, entry};
use proptest::prelude::*;

use crate::builder::Builder;
use crate::interpreter::{LAYOUT, Machine, Program};
use crate::seeded;

const SCALAR: &str =
    "mov not and andc or orc xor eqv nand nor neg add sub mul add2 sub2 mulu2 muls2
    shl shr sar rotl rotr deposit extract sextract extract2 ext8u ext8s ext16u ext16s bswap16
    bswap32 ctpop clz ctz setcond negsetcond movcond ld8u ld8s ld16u ld16s ld st8 st16 st";
const ONE_TYPE: &str = "ext32u_i64 ext32s_i64 bswap64_i64 ld32u_i64 ld32s_i64 st32_i64 ext_i32_i64
    extu_i32_i64 extrl_i64_i32 extrh_i64_i32";
const VECTOR: &str =
    "mov not and andc or orc xor eqv nand nor neg add sub mul shli shri sari cmp abs
    umin smin umax smax usadd ssadd ussub sssub dup dupm ld st";
const LESS_UNSIGNED: u64 = 10;
const TAG: u8 = 0x0f;

fn names() -> Vec<String> {
    let with = |list: &'static str, suffix: &'static str| {
        list.split_whitespace()
            .map(move |stem| format!("{stem}{suffix}"))
    };
    let scalars = with(SCALAR, "_i32")
        .chain(with(SCALAR, "_i64"))
        .chain(with(ONE_TYPE, ""));
    scalars.chain(with(VECTOR, "_vec")).collect()
}

/// The randomly chosen parameters of one op.
#[derive(Clone, Debug)]
struct Choices {
    numbers: [u32; 3],
    /// Makes the second input a constant.
    constant: Option<u64>,
    inputs: Vec<u8>,
}

/// Carries and saturation need runs of extreme bytes, which uniform random bytes rarely give.
fn edgy_byte() -> impl Strategy<Value = u8> {
    prop_oneof![
        Just(0),
        Just(0xff),
        Just(0xff),
        Just(0x7f),
        Just(0x80),
        any::<u8>()
    ]
}

fn choices() -> impl Strategy<Value = Choices> {
    let constant =
        prop::option::of(prop::array::uniform8(edgy_byte()).prop_map(u64::from_le_bytes));
    let inputs = prop::collection::vec(edgy_byte(), 4 * 32);
    (any::<[u32; 3]>(), constant, inputs).prop_map(|(numbers, constant, inputs)| Choices {
        numbers,
        constant,
        inputs,
    })
}

struct Case {
    opcode: Opcode,
    program: Program,
    machine: Machine,
    /// Each input's register and size.
    inputs: Vec<(u32, u32)>,
}

fn case(name: &str, choices: &Choices) -> Case {
    use Opcode::*;
    let Some(OpcodeStatus::Known(opcode)) = entry(name) else {
        panic!("{name} has no rule")
    };
    let [x, y, z] = choices.numbers;
    let ty = match name.rsplit('_').next() {
        Some("i32") => ValueType::I32,
        Some("i64") => ValueType::I64,
        _ => [ValueType::V64, ValueType::V128, ValueType::V256][z as usize % 3],
    };
    let smallest_lane = u32::from(matches!(opcode, ShiftLanes(_)));
    let lane = if ty.is_vector() {
        1 << (y % 4).max(smallest_lane)
    } else {
        ty.bytes()
    };
    let position = u64::from(x % (8 * lane));
    let length = 1 + u64::from(y) % (u64::from(8 * lane) - position);
    let (input_count, constants) = match opcode {
        Add2 | Sub2 => (4, vec![]),
        MovCond => (4, vec![[EQUAL, LESS_UNSIGNED][x as usize % 2]]),
        SetCond | NegSetCond | CompareLanes => (2, vec![LESS_UNSIGNED]),
        Deposit => (2, vec![position, length]),
        Extract2 => (2, vec![position.max(1)]),
        Extract { .. } => (1, vec![position, length]),
        ShiftLanes(_) => (1, vec![position]),
        Bswap(_) => (
            1,
            vec![[BSWAP_ZERO_EXTEND, BSWAP_SIGN_EXTEND][x as usize % 2]],
        ),
        LoadEnv { .. } | DupEnv => (0, vec![LAYOUT.vector(0).into()]),
        StoreEnv { .. } => (1, vec![LAYOUT.vector(4).into()]),
        Mov
        | Not
        | Neg
        | Extend { .. }
        | Widen { .. }
        | LowHalf
        | HighHalf
        | PopCount
        | Dup
        | Lanewise(linger_taint_engine::ir::Lanewise::Abs) => (1, vec![]),
        _ => (2, vec![]),
    };
    let input_type = match opcode {
        Widen { .. } => ValueType::I32,
        LowHalf | HighHalf | Dup => ValueType::I64,
        _ => ty,
    };
    let output_count = match opcode {
        Add2 | Sub2 | MulWide { .. } => 2,
        StoreEnv { .. } => 0,
        _ => 1,
    };

    let mut builder = Builder::new();
    let mut inputs: Vec<_> = (0..input_count)
        .map(|n| builder.read_vector(n, input_type))
        .collect();
    if let (Some(value), Some(second)) = (choices.constant, inputs.get_mut(1)) {
        let value = if matches!(opcode, Shift(_)) {
            position
        } else {
            value
        };
        *second = builder.constant(input_type, value);
    }
    if matches!(opcode, LoadEnv { .. } | DupEnv | StoreEnv { .. }) {
        inputs.push(Builder::ENV);
    }
    let outputs: Vec<_> = (0..output_count)
        .map(|_| builder.temp(TempKind::Local, ty))
        .collect();
    builder.op(opcode, ty, &outputs, &inputs, &constants);
    builder.block.ops.last_mut().unwrap().lane_bytes = lane as u8;
    (4..)
        .zip(outputs)
        .for_each(|(number, output)| builder.write_vector(number, output));

    let mut machine = Machine::new();
    for (number, bytes) in (0..).zip(choices.inputs.chunks(32)) {
        machine
            .cpu()
            .bytes_mut(LAYOUT.vector(number), 32)
            .copy_from_slice(bytes);
    }
    let inputs = (0..input_count.max(1))
        .map(|number| (number, input_type.bytes()))
        .collect();
    Case {
        opcode,
        program: Program::new(&builder.block),
        machine,
        inputs,
    }
}

impl Case {
    /// Taints one input byte, and finds the output bytes that get tainted and those it can change.
    fn probe(&self, register: u32, byte: u32) -> (Vec<bool>, Vec<bool>) {
        let (input, outputs) = (LAYOUT.vector(register) + byte, LAYOUT.vector(4));
        let mut machine = self.machine.clone();
        machine.cpu().tags_mut(input, 1)[0] = TAG;
        let mut first = self.program.run(&machine);
        let tags = first.cpu().tags(outputs, 128).to_vec();
        assert!(
            tags.iter().all(|&tag| tag == 0 || tag == TAG),
            "a tag was mangled"
        );

        let mut changed = vec![false; 128];
        for flip in [0xff, 0x01, 0x80] {
            let mut other = machine.clone();
            other.cpu().bytes_mut(input, 1)[0] ^= flip;
            let mut second = self.program.run(&other);
            let (a, b) = (first.cpu(), second.cpu());
            for (index, changed) in changed.iter_mut().enumerate() {
                *changed |= a.bytes(outputs, 128)[index] != b.bytes(outputs, 128)[index];
            }
        }
        (tags.iter().map(|&tag| tag != 0).collect(), changed)
    }

    fn input_bytes(&self) -> impl Iterator<Item = (u32, u32)> {
        self.inputs
            .iter()
            .flat_map(|&(register, size)| (0..size).map(move |byte| (register, byte)))
    }

    /// Comparisons give clean results, by rule 2 of the policy.
    fn is_compared(&self, register: u32) -> bool {
        match self.opcode {
            Opcode::SetCond | Opcode::NegSetCond | Opcode::CompareLanes => true,
            Opcode::MovCond => register < 2,
            Opcode::LeadingZeros | Opcode::TrailingZeros => register == 0,
            _ => false,
        }
    }

    fn only_moves(&self, register: u32) -> bool {
        use Opcode::*;
        match self.opcode {
            Shift(_) => register == 0,
            MovCond => register >= 2,
            Mov
            | Not
            | Xor
            | ShiftLanes(_)
            | Deposit
            | Extract { .. }
            | Extract2
            | Extend { .. }
            | Widen { .. }
            | LowHalf
            | HighHalf
            | Bswap(_)
            | Dup
            | DupEnv
            | LoadEnv { .. }
            | StoreEnv { .. } => true,
            _ => false,
        }
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn every_byte_that_an_input_can_change_is_tainted(choices in choices()) {
        for name in names() {
            let case = case(&name, &choices);
            for (register, byte) in case.input_bytes() {
                let (tainted, changed) = case.probe(register, byte);
                let right = if case.is_compared(register) {
                    !tainted.contains(&true)
                } else {
                    changed.iter().zip(&tainted).all(|(changed, tainted)| tainted >= changed)
                };
                prop_assert!(right, "{name}: byte {byte} of input {register}");
            }
        }
    }

    #[test]
    fn a_move_taints_no_other_byte(choices in choices()) {
        for name in names() {
            let case = case(&name, &choices);
            for (register, byte) in case.input_bytes().filter(|input| case.only_moves(input.0)) {
                let (tainted, changed) = case.probe(register, byte);
                prop_assert_eq!(tainted, changed, "{}: byte {} of input {}", name, byte, register);
            }
        }
    }
}

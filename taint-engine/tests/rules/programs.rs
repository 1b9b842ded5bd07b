//! Random blocks, in which results feed one another, overwrite their inputs and go unread.

use linger_taint_engine::cpu::RSP;
use linger_taint_engine::ir::{Opcode, Shift, Temp, TempKind, ValueType};
use proptest::prelude::*;

use crate::builder::Builder;
use crate::interpreter::{LAYOUT, MEMORY_BYTES, Machine, Program};
use crate::seeded;

const TAG: u8 = 0x33;
/// Programs use only the registers numbered below the stack pointer, which is never tainted.
const REGISTERS: u32 = RSP;

fn block(steps: &[[u8; 5]]) -> Builder {
    use Opcode::*;
    let mut builder = Builder::new();
    let mut pool: Vec<Temp> = (0..REGISTERS).map(Builder::general).collect();
    for number in 0..3 {
        let local = builder.temp(TempKind::Local, ValueType::I64);
        builder.op(
            Mov,
            ValueType::I64,
            &[local],
            &[Builder::general(number)],
            &[],
        );
        pool.push(local);
    }
    for &[kind, to, a, b, n] in steps {
        let [to, a, b] = [to, a, b].map(|index| pool[usize::from(index) % pool.len()]);
        let small = builder.constant(ValueType::I64, u64::from(n % 64));
        let mask = builder.constant(
            ValueType::I64,
            0xff00_ffff_0000_0fff_u64.rotate_left(n.into()),
        );
        let other = pool[(pool.iter().position(|&temp| temp == to).unwrap() + 1) % pool.len()];
        // Loads are at most four bytes, so rule 3's exception for pointers never applies.
        let memop = u64::from((n % 3) | n & 8 | if n % 3 > 0 { n & 16 } else { 0 }) << 4;
        let extend = Extend {
            from: 1 << (n % 3),
            signed: n & 8 != 0,
        };
        let mut op = |opcode, outputs: &[Temp], inputs: &[Temp], constants: &[u64]| {
            builder.op(opcode, ValueType::I64, outputs, inputs, constants);
        };
        match kind % 18 {
            0 => op(Mov, &[to], &[a], &[]),
            1 | 2 => op(Add, &[to], &[a, b], &[]),
            3 => op(Sub, &[to], &[a, b], &[]),
            4 => op(Xor, &[to], &[a, b], &[]),
            5 => op(Mul, &[to], &[a, b], &[]),
            6 => op(And, &[to], &[a, mask], &[]),
            7 => op(Or, &[to], &[a, mask], &[]),
            8 => op(Shift(self::Shift::Left), &[to], &[a, small], &[]),
            9 => op(Shift(self::Shift::Arithmetic), &[to], &[a, b], &[]),
            10 => op(extend, &[to], &[a], &[]),
            11 => op(Deposit, &[to], &[a, b], &[8, 8]),
            12 => op(MulWide { signed: false }, &[to, other], &[a, b], &[]),
            13 | 14 => op(Load, &[to], &[a], &[memop]),
            // The address is constant, as a tainted one would change memory but taint nothing.
            15 => op(Store, &[], &[a, small], &[memop]),
            16 => op(Label, &[], &[], &[0]),
            _ => op(InstructionStart, &[], &[], &[0]),
        }
    }
    builder
}

/// Each byte of the registers and of memory, with its tag.
fn contents(mut machine: Machine) -> Vec<(u8, u8)> {
    let (cpu, size) = (machine.cpu(), 8 * REGISTERS as usize);
    let bytes = [cpu.bytes(LAYOUT.regs, size), &[]].concat();
    let tags = cpu.tags(LAYOUT.regs, size).to_vec();
    bytes
        .into_iter()
        .chain(machine.memory)
        .zip(tags.into_iter().chain(machine.memory_tags))
        .collect()
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn every_byte_that_a_register_can_change_is_tainted(
        steps in prop::collection::vec(any::<[u8; 5]>(), 1..12),
        registers in any::<[u8; 8 * REGISTERS as usize]>(),
        memory in prop::collection::vec(any::<u8>(), MEMORY_BYTES),
        flip in 1..=u8::MAX,
    ) {
        let program = Program::new(&block(&steps).block);
        for byte in 0..8 * REGISTERS {
            let mut machine = Machine { memory: memory.clone(), ..Machine::new() };
            machine.cpu().bytes_mut(LAYOUT.regs, registers.len()).copy_from_slice(&registers);
            machine.cpu().tags_mut(LAYOUT.regs + byte, 1)[0] = TAG;
            let first = contents(program.run(&machine));
            machine.cpu().bytes_mut(LAYOUT.regs + byte, 1)[0] ^= flip;
            let second = contents(program.run(&machine));
            for (at, ((a, tag), (b, _))) in first.into_iter().zip(second).enumerate() {
                prop_assert!(tag == TAG || tag == 0 && a == b, "byte {byte} reaches {at}");
            }
        }
    }
}

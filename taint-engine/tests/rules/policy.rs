//! Tests each case that the policy makes clean, next to a similar case that stays tainted.

use linger_taint_engine::cpu::{RAX, RBX, RCX, RSP};
use linger_taint_engine::ir::{Opcode, Temp, TempKind, ValueType};

use crate::builder::Builder;
use crate::interpreter::{LAYOUT, Machine, Program};

const SECRET: [u8; 8] = [0x0f, 0x17, 0x1b, 0x1d, 0x1e, 0x27, 0x2b, 0x2d];
const CLEAN: [u8; 8] = [0; 8];
const MEMOP_64: u64 = 3 << 4;

/// Runs `build`'s ops from rbx, which is tainted and points to `memory`, to rax.
fn run(memory: u64, build: impl Fn(&mut Builder, Temp, Temp)) -> Machine {
    let mut builder = Builder::new();
    build(&mut builder, Builder::general(RAX), Builder::general(RBX));
    let mut machine = Machine::new();
    machine.memory[..8].copy_from_slice(&memory.to_le_bytes());
    machine
        .cpu()
        .tags_mut(LAYOUT.general(RBX), 8)
        .copy_from_slice(&SECRET);
    Program::new(&builder.block).run(&machine)
}

fn result(memory: u64, build: impl Fn(&mut Builder, Temp, Temp)) -> Vec<u8> {
    run(memory, build)
        .cpu()
        .tags(LAYOUT.general(RAX), 8)
        .to_vec()
}

#[test]
fn a_value_cancels_itself_even_through_a_copy() {
    for opcode in [Opcode::Xor, Opcode::Sub] {
        let with = |source: Temp| {
            result(0, |builder, output, secret| {
                let copy = builder.temp(TempKind::Local, ValueType::I64);
                builder.op(Opcode::Mov, ValueType::I64, &[copy], &[source], &[]);
                builder.op(opcode, ValueType::I64, &[output], &[secret, copy], &[]);
            })
        };
        assert_eq!(with(Builder::general(RBX)), CLEAN);
        assert!(!with(Builder::general(RCX)).contains(&0));
    }
}

#[test]
fn a_constant_zero_byte_clears() {
    let tags = result(0, |builder, output, secret| {
        let mask = builder.constant(ValueType::I64, 0x0100ff);
        builder.op(Opcode::And, ValueType::I64, &[output], &[secret, mask], &[]);
    });
    assert_eq!(tags, [SECRET[0], 0, SECRET[2], 0, 0, 0, 0, 0]);
}

#[test]
fn the_flags_and_the_stack_pointer_hold_no_taint() {
    let through = |global: Temp| {
        result(0, |builder, output, secret| {
            builder.op(Opcode::Mov, ValueType::I64, &[global], &[secret], &[]);
            builder.op(Opcode::Mov, ValueType::I64, &[output], &[global], &[]);
        })
    };
    assert_eq!(through(Builder::FLAGS), CLEAN);
    assert_eq!(through(Builder::general(RSP)), CLEAN);
    assert_eq!(through(Builder::general(RCX)), SECRET);
}

#[test]
fn an_address_taints_a_loaded_value_unless_that_could_be_a_pointer() {
    let load = |value| {
        result(value, |builder, output, secret| {
            builder.op(
                Opcode::Load,
                ValueType::I64,
                &[output],
                &[secret],
                &[MEMOP_64],
            );
        })
    };
    assert_eq!(load(u32::MAX.into()), [0x3f; 8]);
    assert_eq!(load(1 << 32), CLEAN);
}

#[test]
fn only_its_value_taints_a_store() {
    let store = |value: u32| {
        let machine = run(0, |builder, _, secret| {
            let inputs = [Builder::general(value), secret];
            builder.op(Opcode::Store, ValueType::I64, &[], &inputs, &[MEMOP_64]);
        });
        machine.memory_tags[..8].to_vec()
    };
    assert_eq!(store(RCX), CLEAN);
    assert_eq!(store(RBX), SECRET);
}

#[test]
fn a_128_bit_copy_keeps_its_tags_in_order() {
    const MEMOP_128: u64 = 4 << 4;
    let mut builder = Builder::new();
    let [low, high] = [0, 1].map(|_| builder.temp(TempKind::Local, ValueType::I64));
    let [from, to] = [3, 100].map(|address| builder.constant(ValueType::I64, address));
    builder.op(
        Opcode::Load,
        ValueType::I128,
        &[low, high],
        &[from],
        &[MEMOP_128],
    );
    builder.op(
        Opcode::Store,
        ValueType::I128,
        &[],
        &[low, high, to],
        &[MEMOP_128],
    );
    let (mut machine, tags) = (Machine::new(), (1..=16).collect::<Vec<u8>>());
    machine.memory_tags[3..19].copy_from_slice(&tags);
    let machine = Program::new(&builder.block).run(&machine);
    assert_eq!(
        machine.memory_tags[99..117],
        [&[0], &tags[..], &[0]].concat()
    );
}

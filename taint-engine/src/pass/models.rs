//! Emits the most common models of vector helpers as inline shadow ops.
//!
//! Cryptographic code runs AES rounds, SHA rounds, multiplications and fixed shuffles in tight loops, where a call
//! into the engine would cost more than the helper itself. The results are the same as those of the
//! models in [`crate::helpers`].

use super::Rewrite;
use super::emit::{Shape, Tags};
use super::facts::Value;
use crate::helpers::{Argument, Model, Vector};
use crate::ir::{Op, Opcode, Temp, ValueType, low_bytes};

/// The size of an XMM register.
const BLOCK: u8 = 16;

/// A helper's arguments. `output` and `inputs` are the offsets of registers' shadows from `env`.
struct Operands {
    output: u32,
    inputs: Vec<u32>,
    immediate: u8,
    scalars: Vec<Temp>,
}

impl Rewrite<'_> {
    /// Emits `model` as ops if it can, and returns whether it did.
    pub(super) fn model_inline(&mut self, op: &Op, model: Model) -> bool {
        let Model::Vector(rule, size @ BLOCK..) = model else {
            return false;
        };
        let Some(operands) = self.operands(op) else {
            return false;
        };
        if let (Vector::AesLastRound(is_decryption), Some(key)) = (rule, operands.inputs.last()) {
            let key = Argument::Register(key - self.layout.shadow);
            self.call_site(Model::AesKey { is_decryption }, vec![key]);
        }
        let is_aes = matches!(rule, Vector::AesRound | Vector::AesLastRound(_));
        if (is_aes || rule == Vector::Lanes(BLOCK)) && size == BLOCK {
            self.mix(operands, is_aes);
            return true;
        }
        if operands.scalars.is_empty() && self.mix_words(&operands, rule, size.into()) {
            return true;
        }
        let sources = rule.sources(size.into(), operands.inputs.len(), operands.immediate);
        let sources = sources.filter(|_| operands.scalars.is_empty());
        sources.is_some_and(|sources| self.rearrange(&operands, &sources))
    }

    fn operands(&mut self, op: &Op) -> Option<Operands> {
        let (mut registers, mut immediate, mut scalars) = (Vec::new(), 0, Vec::new());
        for input in op.all_inputs() {
            match self.facts.value(input) {
                Value::Env(0) => {}
                Value::Env(offset) => registers.push(self.layout.shadow + offset),
                Value::Constant(value) => immediate = value as u8,
                Value::Symbol(_) => scalars.push(input),
            }
        }
        let (&output, inputs) = registers.split_first().filter(|it| !it.1.is_empty())?;
        Some(Operands {
            output,
            inputs: inputs.to_vec(),
            immediate,
            scalars,
        })
    }

    /// Gives every output byte the union of all input tags. If `has_key` is true, the last input is
    /// a round key, which is only XORed in, so each of its tags goes to one byte.
    fn mix(&mut self, mut operands: Operands, has_key: bool) {
        let (key, mut mixed) = (operands.inputs.pop_if(|_| has_key), None);
        for scalar in operands.scalars {
            let tags = self.tags(scalar);
            let tags = self.widened(self.block.temps[scalar.index()].ty, tags);
            mixed = self.emit.union(Shape::I64, mixed, tags);
        }
        for half in operands.inputs.iter().flat_map(|&start| [start, start + 8]) {
            let tags = self.read_word(half, ValueType::I64);
            mixed = self.emit.union(Shape::I64, mixed, tags);
        }
        let mixed = self.emit.smear(Shape::I64, mixed);
        for half in [0, 8] {
            let of_key = key.and_then(|key| self.read_word(key + half, ValueType::I64));
            let tags = self.emit.union(Shape::I64, mixed, of_key);
            self.write_word(operands.output + half, tags);
        }
    }

    /// Emits a model in which each word of the output has one tag, as for the multiplications of
    /// Argon2, Poly1305 and GCM. Returns false, and emits nothing, for any other model.
    fn mix_words(&mut self, operands: &Operands, rule: Vector, size: u32) -> bool {
        let (bytes_read, words_made) = match (rule, operands.inputs.len()) {
            (Vector::Lanes(8), _) => (8, 1),
            (
                Vector::PartOfLanes {
                    lane: 8,
                    from,
                    to: 8,
                },
                2,
            ) => (from.into(), 1),
            (Vector::CarrylessMultiply, 2) => (8, 2),
            _ => return false,
        };
        for start in (0..size).step_by(8 * words_made) {
            let mut mixed = None;
            for (number, &input) in operands.inputs.iter().enumerate() {
                // The immediate picks one word of each input's block.
                let is_high = words_made == 2 && operands.immediate >> (4 * number) & 1 != 0;
                let tags = self.read_word(input + start + 8 * u32::from(is_high), ValueType::I64);
                mixed = self.emit.union(Shape::I64, mixed, tags);
            }
            let mixed = self.emit.keep(Shape::I64, mixed, low_bytes(bytes_read));
            let mixed = self.emit.smear(Shape::I64, mixed);
            for offset in (operands.output + start..).step_by(8).take(words_made) {
                self.write_word(offset, mixed);
            }
        }
        true
    }

    /// Emits a shuffle, given the input and the byte that each output byte comes from. Returns
    /// false, and emits nothing, if the shuffle moves pieces smaller than four bytes.
    fn rearrange(&mut self, operands: &Operands, sources: &[Option<(usize, usize)>]) -> bool {
        let offset = |(input, byte): (usize, usize)| operands.inputs[input] + byte as u32;
        let offsets = Vec::from_iter(sources.iter().map(|source| source.map(offset)));
        let is_whole = |piece: &[Option<u32>]| {
            (0..)
                .zip(piece)
                .all(|(at, &byte)| byte == piece[0].map(|first| first + at))
        };
        if !offsets.chunks(4).all(is_whole) {
            return false;
        }
        // The output register may also be an input, so every word is read before any is written.
        let words = Vec::from_iter(offsets.chunks(8).map(|word| match is_whole(word) {
            true => word[0].and_then(|start| self.read_word(start, ValueType::I64)),
            false => {
                let [low, high] = [word[0], word[4]].map(|start| self.read_half(start?));
                self.emit.deposit(Shape::I64, low, high, (32, 32))
            }
        }));
        for (offset, tags) in (operands.output..).step_by(8).zip(words) {
            self.write_word(offset, tags);
        }
        true
    }

    fn read_half(&mut self, offset: u32) -> Tags {
        let load = Opcode::LoadEnv {
            size: Some(4),
            signed: false,
        };
        Some((self.emit).op(load, Shape::I64, &[self.env], &[offset.into()]))
    }
}

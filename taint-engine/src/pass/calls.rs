//! Instruments calls to QEMU's helpers.
//!
//! The pass cannot see inside a helper, so [`crate::helpers`] says what each one does to data.
//! Simple effects, such as those of `div` and `cpuid`, become shadow ops. For the others, the
//! generated code writes the arguments and their tags to slots, and calls the helper's model in the
//! engine.

use super::emit::{Shape, Tags};
use super::facts::Value;
use super::{Error, Rewrite};
use crate::cpu::{RAX, RDX, slot};
use crate::helpers::{Argument, CallSite, Helper, Model};
use crate::ir::{Op, Opcode, ValueType, low_bytes};

impl Rewrite<'_> {
    /// Emits the shadow ops of a call. `self.emit.before += 1` moves the insertion point past the
    /// call, so that a helper that faults leaves the general registers' tags unchanged.
    pub(super) fn call(&mut self, op: &Op) -> Result<(), Error> {
        let mut result = None;
        match self.block.helpers[op.constant(0) as usize] {
            Helper::MovesNoData => self.emit.before += 1,
            Helper::Clears(registers) => {
                self.emit.before += 1;
                for &register in registers {
                    self.set_register(register, None, 8);
                }
            }
            Helper::Divides(size) => self.divide(op, size.into()),
            Helper::AdjustsAx => {
                self.emit.before += 1;
                let ax = self.register(RAX, 2);
                let mixed = self.emit.smear(Shape::I64, ax);
                self.set_register(RAX, mixed, 2);
            }
            Helper::PortIn => {
                self.start_port_io(None, false);
                self.emit.before += 1;
                result = self.read_slot(slot::TAGS, ValueType::I64);
            }
            Helper::PortOut(size) => {
                let tags = self.tags(op.input(2));
                let tags =
                    self.emit
                        .keep(Shape::scalar(ValueType::I32), tags, low_bytes(size.into()));
                self.start_port_io(tags, true);
                self.emit.before += 1;
                self.run_model(op, Model::PortWritten)?;
            }
            Helper::Modelled(model) if self.model_inline(op, model) => self.emit.before += 1,
            Helper::Modelled(model) => {
                self.run_model(op, model)?;
                self.emit.before += 1;
                if model.has_follow_up() {
                    self.call_site(Model::FollowUp, Vec::new());
                }
                if op.outputs > 0 {
                    let ty = self.block.temps[op.output(0).index()].ty;
                    result = self.read_slot(slot::TAGS, ty);
                }
            }
        }
        for output in op.all_outputs() {
            self.set_tags(output, result);
            result = self.tags(output);
        }
        Ok(())
    }

    /// Gives every byte of the quotient and the remainder the tags of all operands.
    fn divide(&mut self, op: &Op, size: u32) {
        let shape = Shape::I64;
        let divisor = self.tags(op.input(1));
        self.emit.before += 1;
        let divisor = self.emit.keep(shape, divisor, low_bytes(size));
        let dividend = if size == 1 {
            self.register(RAX, 2)
        } else {
            let (low, high) = (self.register(RAX, size), self.register(RDX, size));
            self.emit.union(shape, low, high)
        };
        let all = self.emit.union(shape, dividend, divisor);
        let all = self.emit.smear(shape, all);
        if size == 1 {
            self.set_register(RAX, all, 2);
        } else {
            self.set_register(RAX, all, size);
            let quotient = self.register(RAX, size);
            self.set_register(RDX, quotient, size);
        }
    }

    fn register(&mut self, number: u32, size: u32) -> Tags {
        let tags = self.tags(self.general(number));
        self.emit.keep(Shape::I64, tags, low_bytes(size))
    }

    /// Sets the tags of a register's low `size` bytes. As on x86, writing four bytes clears the
    /// upper ones, and writing fewer preserves them.
    fn set_register(&mut self, number: u32, tags: Tags, size: u32) {
        let register = self.general(number);
        let rest = self.tags(register).filter(|_| size < 4);
        let tags = self.emit.deposit(Shape::I64, rest, tags, (0, 8 * size));
        self.set_tags(register, tags);
    }

    fn start_port_io(&mut self, tags: Tags, is_out: bool) {
        self.write_slot(slot::TAGS, ValueType::I32, tags);
        let direction = self.emit.constant(ValueType::I64, is_out.into());
        self.write_slot(slot::PORT_IS_OUT, ValueType::I64, Some(direction));
    }

    /// Emits ops that pass the helper's arguments to `model` and run it.
    fn run_model(&mut self, op: &Op, model: Model) -> Result<(), Error> {
        let mut arguments = Vec::new();
        let mut next_slot = slot::ARGUMENTS;
        for input in op.all_inputs() {
            match self.facts.value(input) {
                Value::Env(0) => {}
                Value::Env(offset) => arguments.push(Argument::Register(offset)),
                Value::Constant(value) => arguments.push(Argument::Constant(value)),
                Value::Symbol(_) if next_slot == slot::PORT_ROUTE => {
                    return Err(Error::TooManyArguments);
                }
                Value::Symbol(_) => {
                    let (ty, tags) = (self.block.temps[input.index()].ty, self.tags(input));
                    self.write_slot(next_slot, ty, Some(input));
                    self.write_slot(next_slot + 1, ty, tags);
                    arguments.push(Argument::Slot(next_slot));
                    next_slot += 2;
                }
            }
        }
        self.call_site(model, arguments);
        Ok(())
    }

    pub(super) fn call_site(&mut self, model: Model, arguments: Vec<Argument>) {
        let site = self.sites.intern(CallSite { model, arguments });
        self.emit.push(Op::new(
            Opcode::Model,
            ValueType::I32,
            &[],
            &[],
            &[site.into()],
        ));
    }
}

//! Value numbering and constant folding within one guest instruction.
//!
//! Some rules depend on values. `xor rax, rax` gives a clean result, but QEMU may first copy `rax`
//! into two temps, so the pass has to know that they are equal. It also has to know which temps are
//! constants, and which point into the CPU's state.
//!
//! Nothing is remembered from one instruction to the next. Otherwise taint would depend on where
//! QEMU happens to start a block.

use crate::ir::{Block, Op, Opcode, Temp, TempKind, low_bytes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Constant(u64),
    /// A pointer to this offset from `env`.
    Env(u32),
    /// An unknown value, which equals every other value with the same number.
    Symbol(u32),
}

/// An op with one input, described by its opcode, input, constants and result size. Equal
/// derivations give equal values, as when `xor ah, ah` extracts `ah` twice.
type Derivation = (Opcode, Value, [u64; 2], u32);

#[derive(Default)]
pub struct Facts {
    /// The value of each temp, with the epoch in which it was learnt. Older values are stale.
    values: Vec<(u32, Value)>,
    /// This increases at each instruction and each label, which invalidates all values at once.
    epoch: u32,
    symbols: u32,
    derived: Vec<(Derivation, Value)>,
}

impl Facts {
    pub fn start(&mut self, block: &Block) {
        self.values.clear();
        self.values
            .extend(block.temps.iter().map(|temp| match temp.kind {
                TempKind::Constant(value) => (u32::MAX, Value::Constant(value)),
                TempKind::Env => (u32::MAX, Value::Env(0)),
                _ => (0, Value::Symbol(0)),
            }));
        (self.epoch, self.symbols) = (1, 0);
        self.derived.clear();
    }

    pub fn value(&mut self, temp: Temp) -> Value {
        if self.values[temp.index()].0 < self.epoch {
            self.values[temp.index()] = (self.epoch, self.fresh());
        }
        self.values[temp.index()].1
    }

    pub fn constant(&mut self, temp: Temp) -> Option<u64> {
        match self.value(temp) {
            Value::Constant(value) => Some(value),
            _ => None,
        }
    }

    pub fn same(&mut self, a: Temp, b: Temp) -> bool {
        self.value(a) == self.value(b)
    }

    /// Updates what is known to the point just after `op`.
    pub fn learn(&mut self, op: &Op, block: &Block) {
        match op.opcode {
            Opcode::InstructionStart | Opcode::Label => {
                self.epoch += 1;
                self.derived.clear();
            }
            Opcode::StoreEnv { .. } => self.derived.clear(),
            Opcode::Call => {
                self.derived.clear();
                for (known, temp) in self.values.iter_mut().zip(&block.temps) {
                    if matches!(temp.kind, TempKind::Global(_)) {
                        known.0 = 0;
                    }
                }
            }
            _ => {}
        }
        for output in op.all_outputs() {
            let value = self.result(op).unwrap_or_else(|| self.fresh());
            self.values[output.index()] = (self.epoch, value);
        }
    }

    fn fresh(&mut self) -> Value {
        self.symbols += 1;
        Value::Symbol(self.symbols)
    }

    fn result(&mut self, op: &Op) -> Option<Value> {
        match op.opcode {
            Opcode::Mov => Some(self.value(op.input(0))),
            Opcode::Add | Opcode::Sub | Opcode::And | Opcode::Or | Opcode::Xor
                if !op.ty.is_vector() =>
            {
                self.fold(op)
            }
            Opcode::Extend { .. } | Opcode::Extract { .. } | Opcode::LoadEnv { .. } => {
                let constants = [op.constant(0), op.constant(1)];
                let constants = std::array::from_fn(|index| {
                    constants[index] * u64::from(index < op.constants.into())
                });
                let input = self.value(op.input(0));
                Some(self.derive((op.opcode, input, constants, op.ty.bytes())))
            }
            _ => None,
        }
    }

    fn derive(&mut self, derivation: Derivation) -> Value {
        if let Some((_, value)) = self.derived.iter().find(|(seen, _)| *seen == derivation) {
            return *value;
        }
        let value = self.fresh();
        self.derived.push((derivation, value));
        value
    }

    fn fold(&mut self, op: &Op) -> Option<Value> {
        let b = self.constant(op.input(1))?;
        let result = match (op.opcode, self.value(op.input(0))) {
            (Opcode::Add, Value::Env(offset)) => {
                return Some(Value::Env(offset.wrapping_add(b as u32)));
            }
            (Opcode::Add, Value::Constant(a)) => a.wrapping_add(b),
            (Opcode::Sub, Value::Constant(a)) => a.wrapping_sub(b),
            (Opcode::And, Value::Constant(a)) => a & b,
            (Opcode::Or, Value::Constant(a)) => a | b,
            (Opcode::Xor, Value::Constant(a)) => a ^ b,
            _ => return None,
        };
        Some(Value::Constant(result & low_bytes(op.ty.bytes())))
    }
}

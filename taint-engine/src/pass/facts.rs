//! What is known of values within one guest instruction.
//!
//! Nothing carries over to the next instruction, so taint never depends on where a block starts.

use crate::ir::{Block, Kind, Op, Opcode, Temp, low_bytes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Constant(u64),
    /// A pointer to this offset from `env`.
    Env(u32),
    /// Unknown, but equal to any other with this number.
    Symbol(u32),
}

/// An op on one value. Doing it twice, as `xor ah, ah` does, gives the same value twice.
type Derivation = (Opcode, Value, [u64; 2], u32);

#[derive(Default)]
pub struct Facts {
    /// Each with the era in which it was learnt.
    values: Vec<(u32, Value)>,
    era: u32,
    symbols: u32,
    derived: Vec<(Derivation, Value)>,
}

impl Facts {
    pub fn start(&mut self, block: &Block) {
        self.values.clear();
        self.values
            .extend(block.temps.iter().map(|temp| match temp.kind {
                Kind::Constant(value) => (u32::MAX, Value::Constant(value)),
                Kind::Env => (u32::MAX, Value::Env(0)),
                _ => (0, Value::Symbol(0)),
            }));
        (self.era, self.symbols) = (1, 0);
        self.derived.clear();
    }

    pub fn value(&mut self, temp: Temp) -> Value {
        if self.values[temp.index()].0 < self.era {
            self.values[temp.index()] = (self.era, self.fresh());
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

    /// Moves past `op`.
    pub fn learn(&mut self, op: &Op, block: &Block) {
        match op.opcode {
            Opcode::InstructionStart | Opcode::Label => {
                self.era += 1;
                self.derived.clear();
            }
            Opcode::StoreEnv { .. } => self.derived.clear(),
            Opcode::Call => {
                self.derived.clear();
                for (known, temp) in self.values.iter_mut().zip(&block.temps) {
                    if matches!(temp.kind, Kind::Global(_)) {
                        known.0 = 0;
                    }
                }
            }
            _ => {}
        }
        for output in op.all_outputs() {
            let value = self.result(op).unwrap_or_else(|| self.fresh());
            self.values[output.index()] = (self.era, value);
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

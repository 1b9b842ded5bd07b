//! Converts a translated block from QEMU's form to the engine's, lets the engine add its shadow
//! operations, and converts those back.

use std::slice;

use linger_taint_engine::cpu::Layout;
use linger_taint_engine::elastic;
use linger_taint_engine::flows::RegisterSet;
use linger_taint_engine::helpers::{self, CallSites, Helper};
use linger_taint_engine::ir::{Block, Op, Opcode, TempInfo, TempKind, ValueType};
use linger_taint_engine::opcodes::{self, OpcodeStatus};
use linger_taint_engine::pass::Pass;
use rustc_hash::FxHashMap;

use super::abi;

/// In the order of QEMU's `TCGType`.
const TYPES: [ValueType; 6] = [
    ValueType::I32,
    ValueType::I64,
    ValueType::I128,
    ValueType::V64,
    ValueType::V128,
    ValueType::V256,
];

/// QEMU's `TCGTempKind`.
const TEMP_EBB: u8 = 0;
const TEMP_TB: u8 = 1;
const TEMP_GLOBAL: u8 = 2;
const TEMP_FIXED: u8 = 3;
const TEMP_CONST: u8 = 4;

pub struct Translator {
    pass: Pass,
    /// The name and the meaning of each opcode, indexed by QEMU's number for it.
    opcodes: Vec<(String, Option<OpcodeStatus>)>,
    /// QEMU's number for each opcode and type. `V64` stands for every vector type.
    numbers: FxHashMap<(Opcode, ValueType), u16>,
    /// The index of each helper in `block.helpers`.
    helper_indices: FxHashMap<abi::Name, u64>,
    block: Block,
    temps: Vec<abi::Temp>,
    ops: Vec<abi::Op>,
}

impl Translator {
    /// The opcode named `broken` drops all taint. Tests use that to show that the search for the
    /// secret notices a wrong rule.
    pub fn new(layout: Layout, opcode_names: Vec<String>, broken: Option<&str>) -> Self {
        let mut numbers = FxHashMap::default();
        let mut opcodes = Vec::new();
        for (number, name) in (0..).zip(opcode_names) {
            let mut entry = opcodes::entry(&name);
            let ty = match name.rsplit('_').next() {
                Some("i32") => ValueType::I32,
                Some("vec") => ValueType::V64,
                _ => ValueType::I64,
            };
            if let Some(OpcodeStatus::Known(opcode)) = entry {
                numbers.insert((opcode, ty), number);
            }
            if broken == Some(&name) {
                entry = Some(OpcodeStatus::Known(Opcode::SetCond));
            }
            opcodes.push((name, entry));
        }
        Self {
            pass: Pass::new(layout),
            opcodes,
            numbers,
            helper_indices: FxHashMap::default(),
            block: Block::default(),
            temps: Vec::new(),
            ops: Vec::new(),
        }
    }

    /// # Safety
    /// `block` must be as QEMU has made it.
    pub unsafe fn import(&mut self, block: &abi::Block) -> Result<(), String> {
        // SAFETY: QEMU gives two arrays with their lengths.
        let (temps, ops) = unsafe {
            let temps = slice::from_raw_parts(block.temps, block.temp_count);
            (temps, slice::from_raw_parts(block.ops, block.op_count))
        };
        self.block.temps.clear();
        self.block
            .temps
            .extend(temps.iter().enumerate().map(import_temp));
        self.block.ops.clear();
        for op in ops {
            let op = self.import_op(op)?;
            self.block.ops.push(op);
        }
        Ok(())
    }

    pub fn used_registers(&self, layout: &Layout) -> RegisterSet {
        elastic::used_registers(&self.block, layout)
    }

    pub fn helper(&mut self, name: abi::Name) -> Result<Helper, String> {
        let index = self.helper_index(name)?;
        Ok(self.block.helpers[index as usize])
    }

    /// Gives what must be added to the imported block. That stays valid until the next call.
    pub fn instrument(
        &mut self,
        samples: bool,
        sites: &mut CallSites,
    ) -> Result<abi::Block, String> {
        let additions = self.pass.instrument(&self.block, samples, sites);
        let additions = additions.map_err(|error| error.to_string())?;
        self.temps.clear();
        self.temps.extend(additions.temps.iter().map(export_temp));
        self.ops.clear();
        self.ops
            .extend(additions.ops.iter().map(|(before, op)| abi::Op {
                opcode: match op.opcode {
                    Opcode::Model => abi::OP_MODEL as u16,
                    Opcode::Track => abi::OP_TRACK as u16,
                    opcode if op.ty.is_vector() => self.numbers[&(opcode, ValueType::V64)],
                    opcode => self.numbers[&(opcode, op.ty)],
                },
                r#type: op.ty as u8,
                vece: if op.ty.is_vector() {
                    op.lane_bytes.ilog2() as u8
                } else {
                    0
                },
                outputs: op.outputs,
                inputs: op.inputs,
                constants: op.constants,
                before: *before as u32,
                args: op.args,
            }));
        Ok(abi::Block {
            temps: self.temps.as_ptr(),
            temp_count: self.temps.len(),
            ops: self.ops.as_ptr(),
            op_count: self.ops.len(),
        })
    }

    fn import_op(&mut self, op: &abi::Op) -> Result<Op, String> {
        let opcode = match &self.opcodes[usize::from(op.opcode)] {
            (_, Some(OpcodeStatus::Known(opcode))) => *opcode,
            (name, _) => return Err(format!("the TCG op {name} has no rule")),
        };
        let mut args = op.args;
        if opcode == Opcode::Call {
            let name = &mut args[usize::from(op.outputs + op.inputs)];
            // SAFETY: `import` only passes on ops that QEMU has made.
            *name = self.helper_index(unsafe { abi::Name::of_call(*name) })?;
        }
        let &abi::Op {
            outputs,
            inputs,
            constants,
            ..
        } = op;
        let (ty, lane_bytes) = (TYPES[usize::from(op.r#type)], 1 << op.vece);
        Ok(Op {
            opcode,
            ty,
            lane_bytes,
            outputs,
            inputs,
            constants,
            args,
        })
    }

    fn helper_index(&mut self, name: abi::Name) -> Result<u64, String> {
        if let Some(&index) = self.helper_indices.get(&name) {
            return Ok(index);
        }
        let text = name.text();
        let helper: Helper =
            helpers::entry(&text).ok_or_else(|| format!("QEMU's helper {text} has no model"))?;
        let index = self.block.helpers.len() as u64;
        self.block.helpers.push(helper);
        self.helper_indices.insert(name, index);
        Ok(index)
    }
}

fn import_temp((index, temp): (usize, &abi::Temp)) -> TempInfo {
    let kind = match temp.kind {
        TEMP_EBB => TempKind::Scratch,
        TEMP_TB => TempKind::Local,
        TEMP_GLOBAL => TempKind::Global(temp.value as u32),
        TEMP_FIXED if index == ENV_INDEX => TempKind::Env,
        // The host's frame pointer, which no op names.
        TEMP_FIXED => TempKind::Scratch,
        _ => TempKind::Constant(temp.value as u64),
    };
    TempInfo {
        kind,
        ty: TYPES[usize::from(temp.r#type)],
    }
}

/// `env` is the first temp that TCG makes.
const ENV_INDEX: usize = 0;

fn export_temp(temp: &TempInfo) -> abi::Temp {
    let (kind, value) = match temp.kind {
        TempKind::Constant(value) => (TEMP_CONST, value as i64),
        TempKind::Scratch => (TEMP_EBB, 0),
        _ => (TEMP_TB, 0),
    };
    abi::Temp {
        kind,
        r#type: temp.ty as u8,
        value,
    }
}

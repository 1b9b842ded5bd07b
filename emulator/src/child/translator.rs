//! Takes a block from QEMU's form through the engine's pass, and the additions back.

use linger_taint_engine::cpu::Layout;
use linger_taint_engine::elastic;
use linger_taint_engine::flows::Cells;
use linger_taint_engine::helpers::{self, Helper, Sites};
use linger_taint_engine::ir::{Block, Kind, Op, Opcode, TempInfo, Type};
use linger_taint_engine::opcodes::{self, Entry};
use linger_taint_engine::pass::Pass;
use rustc_hash::FxHashMap;

use super::abi;
use super::qemu::static_name;

/// In the order of QEMU's `TCGType`.
const TYPES: [Type; 6] = [
    Type::I32,
    Type::I64,
    Type::I128,
    Type::V64,
    Type::V128,
    Type::V256,
];

/// QEMU's `TCGTempKind`.
const TEMP_EBB: u8 = 0;
const TEMP_TB: u8 = 1;
const TEMP_GLOBAL: u8 = 2;
const TEMP_FIXED: u8 = 3;
const TEMP_CONST: u8 = 4;

pub struct Translator {
    pass: Pass,
    /// By QEMU's number.
    opcodes: Vec<(String, Option<Entry>)>,
    /// By opcode and by I32, I64 or V64, which stands for any vector.
    numbers: FxHashMap<(Opcode, Type), u16>,
    /// Indexes `block.helpers` by the address of a helper's name.
    helper_indices: FxHashMap<u64, u64>,
    block: Block,
    pub temps: Vec<abi::Temp>,
    pub ops: Vec<abi::Op>,
}

impl Translator {
    /// The op named `broken`, if any, loses its taint. That is for testing the cross-check.
    pub fn new(layout: Layout, opcode_names: Vec<String>, broken: Option<&str>) -> Self {
        let mut numbers = FxHashMap::default();
        let mut opcodes = Vec::new();
        for (number, name) in (0..).zip(opcode_names) {
            let mut entry = opcodes::entry(&name);
            let ty = match name.rsplit('_').next() {
                Some("i32") => Type::I32,
                Some("vec") => Type::V64,
                _ => Type::I64,
            };
            if let Some(Entry::Known(opcode)) = entry {
                numbers.insert((opcode, ty), number);
            }
            if broken == Some(&name) {
                entry = Some(Entry::Known(Opcode::SetCond));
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

    pub fn import(&mut self, temps: &[abi::Temp], ops: &[abi::Op]) -> Result<(), String> {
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

    pub fn used_registers(&self, layout: &Layout) -> Cells {
        elastic::used_registers(&self.block, layout)
    }

    /// By the address of its name.
    pub fn helper(&mut self, name_address: u64) -> Result<Helper, String> {
        let index = self.helper_index(name_address)?;
        Ok(self.block.helpers[index as usize])
    }

    /// Leaves the additions to the imported block in `temps` and `ops`.
    pub fn instrument(&mut self, samples: bool, sites: &mut Sites) -> Result<(), String> {
        let additions = self.pass.instrument(&self.block, samples, sites);
        let additions = additions.map_err(|error| error.to_string())?;
        self.temps.clear();
        self.temps.extend(additions.temps.iter().map(export_temp));
        self.ops.clear();
        self.ops
            .extend(additions.ops.iter().map(|(before, op)| abi::Op {
                opcode: match op.opcode {
                    Opcode::Model => abi::OP_MODEL,
                    Opcode::Track => abi::OP_TRACK,
                    opcode if op.ty.is_vector() => self.numbers[&(opcode, Type::V64)],
                    opcode => self.numbers[&(opcode, op.ty)],
                },
                ty: op.ty as u8,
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
        Ok(())
    }

    fn import_op(&mut self, op: &abi::Op) -> Result<Op, String> {
        let opcode = match &self.opcodes[usize::from(op.opcode)] {
            (_, Some(Entry::Known(opcode))) => *opcode,
            (name, _) => return Err(format!("the TCG op {name} has no rule")),
        };
        let mut args = op.args;
        if opcode == Opcode::Call {
            let name = &mut args[usize::from(op.outputs + op.inputs)];
            *name = self.helper_index(*name)?;
        }
        let &abi::Op {
            outputs,
            inputs,
            constants,
            ..
        } = op;
        let (ty, lane_bytes) = (TYPES[usize::from(op.ty)], 1 << op.vece);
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

    fn helper_index(&mut self, name_address: u64) -> Result<u64, String> {
        if let Some(&index) = self.helper_indices.get(&name_address) {
            return Ok(index);
        }
        let name = static_name(name_address as *const _);
        let helper: Helper =
            helpers::entry(&name).ok_or_else(|| format!("QEMU's helper {name} has no model"))?;
        let index = self.block.helpers.len() as u64;
        self.block.helpers.push(helper);
        self.helper_indices.insert(name_address, index);
        Ok(index)
    }
}

fn import_temp((index, temp): (usize, &abi::Temp)) -> TempInfo {
    let kind = match temp.kind {
        TEMP_EBB => Kind::Scratch,
        TEMP_TB => Kind::Local,
        TEMP_GLOBAL => Kind::Global(temp.value as u32),
        TEMP_FIXED if index == ENV_INDEX => Kind::Env,
        // The host's frame pointer, which no op names.
        TEMP_FIXED => Kind::Scratch,
        _ => Kind::Constant(temp.value as u64),
    };
    TempInfo {
        kind,
        ty: TYPES[usize::from(temp.ty)],
    }
}

/// `env` is the first temp that TCG makes.
const ENV_INDEX: usize = 0;

fn export_temp(temp: &TempInfo) -> abi::Temp {
    let (kind, value) = match temp.kind {
        Kind::Constant(value) => (TEMP_CONST, value as i64),
        Kind::Scratch => (TEMP_EBB, 0),
        _ => (TEMP_TB, 0),
    };
    abi::Temp {
        kind,
        ty: temp.ty as u8,
        value,
    }
}

//! Builds the blocks that the tests instrument and run.

use linger_taint_engine::ir::{Block, Op, Opcode, Temp, TempInfo, TempKind, ValueType};

use crate::interpreter::{FLAGS_OFFSET, LAYOUT};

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
        builder.temp(TempKind::Env, ValueType::I64);
        for base in [0, LAYOUT.shadow] {
            for number in 0..16 {
                builder.temp(
                    TempKind::Global(base + LAYOUT.general(number)),
                    ValueType::I64,
                );
            }
        }
        builder.temp(TempKind::Global(FLAGS_OFFSET), ValueType::I64);
        builder
    }

    pub fn general(number: u32) -> Temp {
        Temp(1 + number)
    }

    pub fn temp(&mut self, kind: TempKind, ty: ValueType) -> Temp {
        self.block.temps.push(TempInfo { kind, ty });
        Temp(self.block.temps.len() as u32 - 1)
    }

    pub fn constant(&mut self, ty: ValueType, value: u64) -> Temp {
        self.temp(TempKind::Constant(value), ty)
    }

    pub fn op(
        &mut self,
        opcode: Opcode,
        ty: ValueType,
        outputs: &[Temp],
        inputs: &[Temp],
        constants: &[u64],
    ) {
        self.block
            .ops
            .push(Op::new(opcode, ty, outputs, inputs, constants));
    }

    /// A new temp with the start of a vector register in it.
    pub fn read_vector(&mut self, number: u32, ty: ValueType) -> Temp {
        let (temp, load) = (
            self.temp(TempKind::Local, ty),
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

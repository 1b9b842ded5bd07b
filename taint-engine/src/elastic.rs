//! When a block may run without its shadow ops: if none of the registers that it uses is tainted.

use crate::cpu::{Cpu, Layout, RAX, RDX};
use crate::flows::Cells;
use crate::helpers::{Helper, Model, Scalar, Vector};
use crate::ir::{Block, Kind, Op, Opcode, Temp};

/// Every register that the block may read or write. A write would have to clear its tags.
pub fn used_registers(block: &Block, layout: &Layout) -> Cells {
    let kind = |temp: Temp| block.temps[temp.index()].kind;
    let at = |offset: u64| Cells::at(layout, offset as u32);
    let of_op = |op: &Op| {
        let mut used = Cells::NONE;
        for temp in op.all_outputs().chain(op.all_inputs()) {
            if let Kind::Global(offset) = kind(temp) {
                used |= at(offset.into());
            }
        }
        let pointer = op.all_inputs().last().map(kind);
        used | match op.opcode {
            Opcode::LoadEnv { .. } | Opcode::StoreEnv { .. } | Opcode::DupEnv => match pointer {
                Some(Kind::Env) => at(op.constant(0)),
                // Counted where the pointer was made.
                _ => Cells::NONE,
            },
            // Such a pointer is how a helper gets a vector register.
            Opcode::Add => match (kind(op.input(0)), pointer) {
                (Kind::Env, Some(Kind::Constant(offset))) => at(offset),
                _ => Cells::NONE,
            },
            Opcode::Call => implied_by(block.helpers[op.constant(0) as usize], layout),
            _ => Cells::NONE,
        }
    };
    block
        .ops
        .iter()
        .fold(Cells::NONE, |all, op| all | of_op(op))
}

/// Those that a helper reaches though they are not its arguments.
fn implied_by(helper: Helper, layout: &Layout) -> Cells {
    let general =
        |numbers: &[u32]| (numbers.iter()).fold(Cells::NONE, |all, &it| all | Cells::one(it));
    match helper {
        Helper::Clears(registers) => general(registers),
        Helper::Modelled(Model::Scalar(Scalar::Memset)) => Cells::VECTOR,
        Helper::Divides(_) | Helper::AdjustsAx | Helper::Modelled(Model::Scalar(_)) => {
            general(&[RAX, RDX])
        }
        Helper::Modelled(Model::X87(_)) => Cells::X87,
        Helper::Modelled(Model::Vector(Vector::CompareIntoXmm0, _)) => {
            Cells::at(layout, layout.vector(0))
        }
        // The rest have no such register, or always run with their shadow ops.
        _ => Cells::NONE,
    }
}

/// Between instructions. It also clears the tags of QEMU's scratch operands, which are dead there,
/// and which a block without shadow ops would leave stale.
pub fn tainted_registers(cpu: &mut Cpu) -> Cells {
    let layout = cpu.layout;
    for (scratch, size) in [(layout.xmm_t0, 32), (layout.mmx_t0, 8), (layout.ft0, 10)] {
        cpu.tags_mut(scratch, size).fill(0);
    }
    let general = (0..16).map(|number| (layout.general(number), 8));
    let vector = (0..16).map(|number| (layout.vector(number), 32));
    let x87 = (0..8).map(|number| (layout.x87(number), 10));
    let all = general.chain(vector).chain(x87);
    let tainted = all.filter(|&(offset, size)| crate::tag::union(cpu.tags(offset, size)) != 0);
    tainted.fold(Cells::NONE, |all, (offset, _)| {
        all | Cells::at(layout, offset)
    })
}

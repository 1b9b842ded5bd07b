//! Tells when a block can safely run without the ops that propagate tags.
//!
//! Most guest code never touches the secret, so elastic tracking runs it uninstrumented. That is
//! safe for a block if [`used_registers`] and [`tainted_registers`] have no register in common. For
//! example, a key left in `ymm0` does not slow down code that uses only general registers. Tainted
//! memory is caught separately: a load that finds taint restarts in an instrumented block.
//!
//! Switching between the two kinds of block has a cost, so tracking continues until a number of
//! instructions have run without touching taint. That number is the *patience*. It grows when taint
//! returns soon after a switch and shrinks when it does not, and it affects only speed. The
//! switching itself is in `emulator/qemu/overlay/linger/elastic.c`.

use crate::cpu::{Cpu, Layout, RAX, RDX};
use crate::flows::RegisterSet;
use crate::helpers::{Helper, Model, Scalar, Vector};
use crate::ir::{Block, Op, Opcode, Temp, TempKind};

/// Returns every register that the block may read or write. Writes count because overwriting a
/// tainted register has to clear its tags.
pub fn used_registers(block: &Block, layout: &Layout) -> RegisterSet {
    let kind = |temp: Temp| block.temps[temp.index()].kind;
    let at = |offset: u64| RegisterSet::at(layout, offset as u32);
    let of_op = |op: &Op| {
        let mut used = RegisterSet::NONE;
        for temp in op.all_outputs().chain(op.all_inputs()) {
            if let TempKind::Global(offset) = kind(temp) {
                used |= at(offset.into());
            }
        }
        let pointer = op.all_inputs().last().map(kind);
        used | match op.opcode {
            Opcode::LoadEnv { .. } | Opcode::StoreEnv { .. } | Opcode::DupEnv => match pointer {
                Some(TempKind::Env) => at(op.constant(0)),
                // Any other pointer was computed from `env` by an `Add`, which is counted below.
                _ => RegisterSet::NONE,
            },
            // A vector register is passed to a helper as the pointer `env + offset`.
            Opcode::Add => match (kind(op.input(0)), pointer) {
                (TempKind::Env, Some(TempKind::Constant(offset))) => at(offset),
                _ => RegisterSet::NONE,
            },
            Opcode::Call => implied_by(block.helpers[op.constant(0) as usize], layout),
            _ => RegisterSet::NONE,
        }
    };
    block
        .ops
        .iter()
        .fold(RegisterSet::NONE, |all, op| all | of_op(op))
}

/// Returns the registers that a helper uses implicitly, without getting them as arguments.
fn implied_by(helper: Helper, layout: &Layout) -> RegisterSet {
    let general = |numbers: &[u32]| {
        (numbers.iter()).fold(RegisterSet::NONE, |all, &it| all | RegisterSet::one(it))
    };
    match helper {
        Helper::Clears(registers) => general(registers),
        Helper::Modelled(Model::Scalar(Scalar::Memset)) => RegisterSet::VECTOR,
        Helper::Divides(_) | Helper::AdjustsAx | Helper::Modelled(Model::Scalar(_)) => {
            general(&[RAX, RDX])
        }
        Helper::Modelled(Model::X87(_)) => RegisterSet::X87,
        Helper::Modelled(Model::Vector(Vector::CompareIntoXmm0, _)) => {
            RegisterSet::at(layout, layout.vector(0))
        }
        // The other helpers use no register implicitly, or always run in an instrumented block.
        _ => RegisterSet::NONE,
    }
}

/// Returns the registers that hold taint. Call this only between instructions.
///
/// It also clears the tags of QEMU's scratch operands. Their values are dead between instructions,
/// and an uninstrumented block would overwrite them and leave the old tags behind.
pub fn tainted_registers(cpu: &mut Cpu) -> RegisterSet {
    let layout = cpu.layout;
    for (scratch, size) in [(layout.xmm_t0, 32), (layout.mmx_t0, 8), (layout.ft0, 10)] {
        cpu.tags_mut(scratch, size).fill(0);
    }
    let general = (0..16).map(|number| (layout.general(number), 8));
    let vector = (0..16).map(|number| (layout.vector(number), 32));
    let x87 = (0..8).map(|number| (layout.x87(number), 10));
    let all = general.chain(vector).chain(x87);
    let tainted = all.filter(|&(offset, size)| crate::tag::union(cpu.tags(offset, size)) != 0);
    tainted.fold(RegisterSet::NONE, |all, (offset, _)| {
        all | RegisterSet::at(layout, offset)
    })
}

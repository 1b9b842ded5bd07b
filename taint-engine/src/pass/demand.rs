//! A backward liveness analysis that finds how much of each result's shadow is ever read.
//!
//! Much of a block computes flags and addresses. Flags are never tainted, so the ops that feed only
//! them need no shadow. A load needs only the union of its address's tags, so in `mov al, [rbx +
//! rcx]` the addition needs one OR and no carry propagation. The analysis only saves work: it never
//! changes a tag that reaches a register or memory.

use crate::cpu::Layout;
use crate::ir::{Block, Op, Opcode, Shift, TempKind};

/// Which of a value's tags are needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    /// The tags of this many low bytes of each lane are needed.
    Low(u32),
    /// Only the union of all the tags is needed, as for a load's address.
    Union,
}

impl Demand {
    pub const NONE: Self = Self::Low(0);
    pub const ALL: Self = Self::Low(8);

    /// Returns a demand that satisfies both.
    fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Low(a), Self::Low(b)) => Self::Low(a.max(b)),
            (Self::Union, Self::Union | Self::NONE) | (Self::NONE, Self::Union) => Self::Union,
            _ => Self::ALL,
        }
    }

    /// Returns how many low bytes need exact tags, for a rule that has no shortcut for `Union`.
    pub fn bytes(self) -> u32 {
        match self {
            Self::Low(count) => count,
            Self::Union => 8,
        }
    }
}

#[derive(Default)]
pub struct Demands {
    /// The demand on the outputs of each op.
    pub of_op: Vec<Demand>,
    /// Whether each temp is *pinned*: it is a guest register or is live across a label. The
    /// analysis does not follow branches, so the shadow of such a temp is always computed in full.
    pub pinned: Vec<bool>,
    of_temp: Vec<Demand>,
}

impl Demands {
    pub fn analyse(&mut self, block: &Block, layout: &Layout) {
        self.pin(block, layout);
        self.of_temp.clear();
        self.of_temp.resize(block.temps.len(), Demand::NONE);
        self.of_op.clear();
        self.of_op.resize(block.ops.len(), Demand::NONE);

        for (index, op) in block.ops.iter().enumerate().rev() {
            let mut demand = Demand::NONE;
            for output in op.all_outputs() {
                let wanted = std::mem::replace(&mut self.of_temp[output.index()], Demand::NONE);
                let pinned = self.pinned[output.index()];
                demand = demand.join(if pinned { Demand::ALL } else { wanted });
            }
            self.of_op[index] = demand;
            for (position, input) in op.all_inputs().enumerate() {
                // A global is either pinned or never tainted, so reading it adds no demand.
                if !matches!(block.temps[input.index()].kind, TempKind::Global(_)) {
                    let wanted = &mut self.of_temp[input.index()];
                    *wanted = wanted.join(of_input(op, position, demand, block));
                }
            }
        }
    }

    fn pin(&mut self, block: &Block, layout: &Layout) {
        self.pinned.clear();
        self.pinned.extend(block.temps.iter().map(
            |temp| matches!(temp.kind, TempKind::Global(offset) if layout.holds_data(offset)),
        ));
        let mut written_in = vec![usize::MAX; block.temps.len()];
        let mut labels_seen = 0;
        for op in &block.ops {
            labels_seen += usize::from(op.opcode == Opcode::Label);
            for input in op.all_inputs() {
                let is_local = block.temps[input.index()].kind == TempKind::Local;
                self.pinned[input.index()] |= is_local && written_in[input.index()] != labels_seen;
            }
            for output in op.all_outputs() {
                written_in[output.index()] = labels_seen;
            }
        }
    }
}

/// Returns the demand on input `position` of `op`, given the `demand` on its outputs.
fn of_input(op: &Op, position: usize, demand: Demand, block: &Block) -> Demand {
    use Opcode::*;
    let at_most = |bytes: u32| Demand::Low(demand.bytes().min(bytes));
    match op.opcode {
        Store if position + 1 == op.inputs.into() => Demand::NONE,
        Store => Demand::Low(op.access().size.min(8)),
        StoreEnv { size } => Demand::Low(size.map_or(8, u32::from)),
        Call if block.helpers[op.constant(0) as usize].reads_arguments() => Demand::ALL,
        _ if demand == Demand::NONE => Demand::NONE,

        Call | Control | SetCond | NegSetCond | CompareLanes => Demand::NONE,
        MovCond if position < 2 => Demand::NONE,
        LeadingZeros | TrailingZeros if position == 0 => Demand::NONE,
        Load => Demand::Union,
        _ if op.ty.is_vector() => Demand::ALL,
        Mov | Add | Sub => demand,
        Shift(self::Shift::Left) if position == 0 && scales_an_index(op, block) => demand,
        Not | And | AndNot | Or | OrNot | Xor | Neg | Mul | MovCond => at_most(8),
        Extend { from, .. } => at_most(from.into()),
        LowHalf => at_most(4),
        _ => Demand::ALL,
    }
}

/// Returns true if a left shift is by a constant under 8, as in `[rbx + rcx * 4]`. Such a shift
/// preserves the union of the tags.
pub fn scales_an_index(op: &Op, block: &Block) -> bool {
    matches!(
        block.temps[op.input(1).index()].kind,
        TempKind::Constant(0..8)
    )
}

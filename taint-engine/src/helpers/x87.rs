//! The x87 stack. A copy keeps each byte's tag, and any calculation mixes all ten.

use super::Call;
use super::transfers::{Sequel, Transfers};
use crate::cpu::X87_BYTES;
use crate::tag;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    St0,
    St1,
    /// The `st(n)` that the helper's argument names.
    StN,
    /// The register that the helper pushes.
    Pushed,
    /// QEMU's own register for a second operand.
    Ft0,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum X87 {
    /// From the helper's argument; clean if it has none.
    Load(Operand),
    /// From `st(0)` to the helper's result.
    Store,
    Copy {
        to: Operand,
        from: Operand,
    },
    Exchange,
    Calculate {
        to: Operand,
        with: Operand,
    },
    /// Calculates `st(0)` from itself, then pushes a second result unless that fails.
    MayPush {
        constant: bool,
    },
}

impl Operand {
    pub(super) fn offset(self, call: &Call) -> u32 {
        match self {
            Self::St0 => call.cpu.x87_stack(0),
            Self::St1 => call.cpu.x87_stack(1),
            Self::StN => call.cpu.x87_stack(call.value(0) as u32),
            Self::Pushed => call.cpu.x87_stack(7),
            Self::Ft0 => call.cpu.layout.ft0,
        }
    }

    pub(super) fn tags(self, call: &Call) -> [u8; X87_BYTES] {
        let mut tags = [0; X87_BYTES];
        tags.copy_from_slice(call.cpu.tags(self.offset(call), X87_BYTES));
        tags
    }

    fn set(self, call: &mut Call, tags: [u8; X87_BYTES]) {
        call.cpu
            .tags_mut(self.offset(call), X87_BYTES)
            .copy_from_slice(&tags);
    }
}

impl X87 {
    pub(super) fn run(self, call: &mut Call, transfers: &mut Transfers) {
        let mixed = |operand: Operand, call: &Call| tag::union(&operand.tags(call));
        match self {
            Self::Load(to) => to.set(call, [call.union_from(0, 0); X87_BYTES]),
            Self::Store => call.set_result(&[mixed(Operand::St0, call); 8]),
            Self::Copy { to, from } => to.set(call, from.tags(call)),
            Self::Exchange => {
                let (top, other) = (Operand::St0.tags(call), Operand::StN.tags(call));
                Operand::St0.set(call, other);
                Operand::StN.set(call, top);
            }
            Self::Calculate { to, with } => {
                to.set(call, [mixed(to, call) | mixed(with, call); X87_BYTES]);
            }
            Self::MayPush { constant } => {
                let all = mixed(Operand::St0, call);
                Operand::St0.set(call, [all; X87_BYTES]);
                let (old_top, tag) = (call.cpu.x87_top(), if constant { 0 } else { all });
                transfers.then(Sequel::IfPushed { old_top, tag });
            }
        }
    }
}

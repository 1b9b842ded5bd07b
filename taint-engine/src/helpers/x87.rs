//! Models of the x87 floating-point helpers.
//!
//! A copy between registers keeps the tag of each byte. A calculation or a conversion gives all ten
//! bytes of its result the union of the inputs' tags. Tags belong to the physical registers, so
//! pushing and popping the stack moves none.

use super::HelperCall;
use super::transfers::{FollowUp, Transfers};
use crate::cpu::X87_BYTES;
use crate::tag;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    St0,
    St1,
    /// `st(n)`, where `n` is the helper's first argument.
    StN,
    /// The register that becomes `st(0)` when the helper pushes.
    Pushed,
    /// QEMU's scratch register for a second operand.
    Ft0,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum X87 {
    /// Converts the helper's argument into this register. A helper with no argument loads a
    /// constant, which is clean.
    Load(Operand),
    /// Converts `st(0)` into the helper's return value.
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
    /// Replaces `st(0)` with a function of itself, and pushes a second result if that succeeds.
    /// `constant` means that the second result is a constant, as for `fptan`.
    MayPush {
        constant: bool,
    },
}

impl Operand {
    pub(super) fn offset(self, call: &HelperCall) -> u32 {
        match self {
            Self::St0 => call.cpu.x87_stack(0),
            Self::St1 => call.cpu.x87_stack(1),
            Self::StN => call.cpu.x87_stack(call.value(0) as u32),
            Self::Pushed => call.cpu.x87_stack(7),
            Self::Ft0 => call.cpu.layout.ft0,
        }
    }

    pub(super) fn tags(self, call: &HelperCall) -> [u8; X87_BYTES] {
        let mut tags = [0; X87_BYTES];
        tags.copy_from_slice(call.cpu.tags(self.offset(call), X87_BYTES));
        tags
    }

    fn set(self, call: &mut HelperCall, tags: [u8; X87_BYTES]) {
        call.cpu
            .tags_mut(self.offset(call), X87_BYTES)
            .copy_from_slice(&tags);
    }
}

impl X87 {
    pub(super) fn run(self, call: &mut HelperCall, transfers: &mut Transfers) {
        let mixed = |operand: Operand, call: &HelperCall| tag::union(&operand.tags(call));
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
                transfers.then(FollowUp::IfPushed { old_top, tag });
            }
        }
    }
}

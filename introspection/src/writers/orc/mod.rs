//! Unwinds the kernel and its modules by their ORC tables, as arch/x86/kernel/unwind_orc.c does.

pub(super) mod rules;

use super::registers::{R10, R13, RAX, RBP, RDI, RDX, RIP, RSP, Registers};
use crate::VirtAddr;
use crate::linux::Guest;

/// What an entry's offset counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Base {
    Unchanged,
    PreviousSp,
    Sp,
    Bp,
    SpIndirect,
    BpIndirect,
    /// Another register, with no offset.
    Register(usize),
}

/// The two orders in which asm/orc_types.h has numbered the bases. Those are macros, so BTF does not
/// have them.
const NUMBERINGS: [&[Base]; 2] = {
    use Base::{Bp, BpIndirect, PreviousSp, Register, Sp, SpIndirect, Unchanged};
    [
        &[
            Unchanged,
            PreviousSp,
            Register(RDX),
            Register(RDI),
            Bp,
            Sp,
            Register(R10),
            Register(R13),
            BpIndirect,
            SpIndirect,
        ],
        &[
            Unchanged,
            Register(RAX),
            Register(RDX),
            Sp,
            Bp,
            Register(RDI),
            Register(R10),
            Register(R13),
            PreviousSp,
            SpIndirect,
            BpIndirect,
        ],
    ]
};
/// Any function that is written in C would do.
const KNOWN_FUNCTION: &str = "do_exit";

/// What a frame ends in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Call,
    Registers,
    ReturnFrame,
}

/// These are in the order of their numbers.
const KINDS: [Kind; 3] = [Kind::Call, Kind::Registers, Kind::ReturnFrame];

/// An entry of a table. It has no kind or base where the stack ends, or cannot be unwound.
#[derive(Clone, Copy, Debug)]
pub struct Orc {
    kind: Option<Kind>,
    sp_base: Option<Base>,
    sp_offset: u64,
    bp_base: Option<Base>,
    bp_offset: u64,
    is_signal: bool,
}

impl Orc {
    /// Finds the ORC entry for an instruction in `module`, or in the kernel's image if `module` is
    /// `None`.
    pub fn find(guest: &Guest, module: Option<VirtAddr>, address: VirtAddr) -> Option<Self> {
        Self::decode(guest, Self::entry(guest, module, address)?)
    }

    fn decode(guest: &Guest, entry: VirtAddr) -> Option<Self> {
        let bases = Self::bases(guest)?;
        let base = |path| Some(bases.get(guest.get(entry, path)? as usize).copied());
        let signed = |path| Some(i64::from(guest.get(entry, path)? as i16).cast_unsigned());
        // Without the bit `end`, two types that end the stack come before the others.
        let first = if guest.kernel.has_field("orc_entry.end") {
            0
        } else {
            2
        };
        let number = guest.get(entry, "orc_entry.type")?.checked_sub(first);
        let kind = number.and_then(|number| KINDS.get(number as usize).copied());
        Some(Self {
            kind,
            sp_base: base("orc_entry.sp_reg")?,
            sp_offset: signed("orc_entry.sp_offset")?,
            bp_base: base("orc_entry.bp_reg")?,
            bp_offset: signed("orc_entry.bp_offset")?,
            is_signal: match guest.kernel.has_field("orc_entry.signal") {
                true => guest.get(entry, "orc_entry.signal")? == 1,
                false => kind != Some(Kind::Call),
            },
        })
    }

    /// Learns the kernel's numbering from the first instruction of a function, where the frame is
    /// always found from the stack pointer.
    fn bases(guest: &Guest) -> Option<&'static [Base]> {
        let entry = Self::entry(guest, None, guest.kernel.address_of(KNOWN_FUNCTION)?)?;
        let number = guest.get(entry, "orc_entry.sp_reg")? as usize;
        let found = (NUMBERINGS.into_iter()).find(|bases| bases.get(number) == Some(&Base::Sp));
        guest.kernel.needed("ORC_REG_SP", found)
    }

    /// The address of a table's instructions, that of its entries, and their number.
    fn table(guest: &Guest, module: Option<VirtAddr>) -> Option<(VirtAddr, VirtAddr, u64)> {
        Some(match module {
            Some(module) => (
                guest.pointer(module, "module.arch.orc_unwind_ip")?,
                guest.pointer(module, "module.arch.orc_unwind")?,
                guest.get(module, "module.arch.num_orcs")?,
            ),
            None => {
                let starts = guest.kernel.address_of("__start_orc_unwind_ip")?;
                let end = guest.kernel.address_of("__stop_orc_unwind_ip")?;
                (
                    starts,
                    guest.kernel.address_of("__start_orc_unwind")?,
                    (end - starts) / 4,
                )
            }
        })
    }

    /// The address of the `struct orc_entry` for an instruction.
    fn entry(guest: &Guest, module: Option<VirtAddr>, address: VirtAddr) -> Option<VirtAddr> {
        let (starts, entries, count) = Self::table(guest, module)?;
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = low.midpoint(high);
            let slot = starts + middle.wrapping_mul(4);
            let distance = i64::from(i32::from_le_bytes(guest.array(slot)?));
            if slot + distance.cast_unsigned() <= address {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        guest.element(entries, "orc_entry", low.checked_sub(1)?)
    }

    pub fn caller(&self, guest: &Guest, frame: &Registers) -> Option<Registers> {
        let sp = match self.sp_base? {
            Base::Sp => frame.address(RSP)? + self.sp_offset,
            Base::Bp => frame.address(RBP)? + self.sp_offset,
            Base::SpIndirect => guest.follow(frame.address(RSP)?)? + self.sp_offset,
            Base::BpIndirect => guest.follow(frame.address(RBP)? + self.sp_offset)?,
            Base::Register(number) => frame.address(number)?,
            Base::Unchanged | Base::PreviousSp => return None,
        };
        let mut caller = match self.kind? {
            Kind::Call => Registers::caller(guest.word(sp - 8)?, sp, frame.values[RBP]),
            Kind::Registers => Registers::saved_in(guest, sp),
            Kind::ReturnFrame => frame.returning_by(guest, guest.container(sp, "pt_regs.ip")?),
        };
        caller.after_call = !self.is_signal;
        match self.bp_base? {
            Base::Unchanged => {}
            Base::PreviousSp => caller.values[RBP] = guest.word(sp + self.bp_offset),
            Base::Bp => caller.values[RBP] = guest.word(frame.address(RBP)? + self.bp_offset),
            _ => return None,
        }
        let is_stuck = [RIP, RSP]
            .iter()
            .all(|&n| caller.values[n] == frame.values[n]);
        (!is_stuck).then_some(caller)
    }
}

#[cfg(test)]
mod tests;

//! Unwinds the kernel and its modules by their ORC tables, as arch/x86/kernel/unwind_orc.c does.

use super::registers::{R10, R13, RBP, RDI, RDX, RIP, RSP, Registers};
use crate::VirtAddr;
use crate::linux::Guest;

/// From asm/orc_types.h. They are macros, so BTF does not have them.
mod base {
    pub const UNCHANGED: u64 = 0;
    pub const PREVIOUS_SP: u64 = 1;
    pub const DX: u64 = 2;
    pub const DI: u64 = 3;
    pub const BP: u64 = 4;
    pub const SP: u64 = 5;
    pub const R10: u64 = 6;
    pub const R13: u64 = 7;
    pub const BP_INDIRECT: u64 = 8;
    pub const SP_INDIRECT: u64 = 9;
}

mod kind {
    pub const CALL: u64 = 2;
    pub const REGISTERS: u64 = 3;
    pub const RETURN_FRAME: u64 = 4;
}

#[derive(Clone, Copy, Debug)]
pub struct Orc {
    kind: u64,
    sp_base: u64,
    sp_offset: u64,
    bp_base: u64,
    bp_offset: u64,
    is_signal: bool,
}

impl Orc {
    /// The entry for an instruction of the kernel, or of `module`.
    pub fn find(guest: &Guest, module: Option<VirtAddr>, address: VirtAddr) -> Option<Self> {
        let (starts, entries, count) = match module {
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
        };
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
        let entry = guest.element(entries, "orc_entry", low.checked_sub(1)?)?;
        let signed = |path| Some(i64::from(guest.get(entry, path)? as i16).cast_unsigned());
        Some(Self {
            kind: guest.get(entry, "orc_entry.type")?,
            sp_base: guest.get(entry, "orc_entry.sp_reg")?,
            sp_offset: signed("orc_entry.sp_offset")?,
            bp_base: guest.get(entry, "orc_entry.bp_reg")?,
            bp_offset: signed("orc_entry.bp_offset")?,
            is_signal: guest.get(entry, "orc_entry.signal")? == 1,
        })
    }

    pub fn caller(&self, guest: &Guest, frame: &Registers) -> Option<Registers> {
        let sp = match self.sp_base {
            base::SP => frame.address(RSP)? + self.sp_offset,
            base::BP => frame.address(RBP)? + self.sp_offset,
            base::SP_INDIRECT => guest.follow(frame.address(RSP)?)? + self.sp_offset,
            base::BP_INDIRECT => guest.follow(frame.address(RBP)? + self.sp_offset)?,
            base::R10 => frame.address(R10)?,
            base::R13 => frame.address(R13)?,
            base::DI => frame.address(RDI)?,
            base::DX => frame.address(RDX)?,
            _ => return None,
        };
        let mut caller = match self.kind {
            kind::CALL => Registers::caller(guest.word(sp - 8)?, sp, frame.values[RBP]),
            kind::REGISTERS => Registers::saved_in(guest, sp),
            kind::RETURN_FRAME => frame.returning_by(guest, guest.container(sp, "pt_regs.ip")?),
            _ => return None,
        };
        caller.after_call = !self.is_signal;
        match self.bp_base {
            base::UNCHANGED => {}
            base::PREVIOUS_SP => caller.values[RBP] = guest.word(sp + self.bp_offset),
            base::BP => caller.values[RBP] = guest.word(frame.address(RBP)? + self.bp_offset),
            _ => return None,
        }
        let is_stuck = [RIP, RSP]
            .iter()
            .all(|&n| caller.values[n] == frame.values[n]);
        (!is_stuck).then_some(caller)
    }
}

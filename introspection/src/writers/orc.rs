//! Unwinds the kernel and its modules by their ORC tables, as arch/x86/kernel/unwind_orc.c does.

use super::registers::{R10, R13, RBP, RDI, RDX, RIP, RSP, Registers};
use crate::VirtAddr;
use crate::linux::Guest;

/// The register numbers in asm/orc_types.h. They are macros, so BTF does not have them.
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
    /// Finds the ORC entry for an instruction in `module`, or in the kernel's image if `module` is
    /// `None`.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{FakeMachine, KernelBuilder};

    /// A machine with one module, whose ORC table covers the code at `text` in steps of 16 bytes.
    struct Fixture {
        machine: FakeMachine,
        module: VirtAddr,
        text: VirtAddr,
        stack: VirtAddr,
    }

    impl Fixture {
        /// Each entry is its type, the base and offset of the stack pointer, and those of rbp.
        fn new(table: &[(u64, u64, i16, u64, i16)]) -> Self {
            let entry = "sp_offset:2 bp_offset:2 sp_reg:4b bp_reg:4b type:3b signal:1b";
            let mut machine = KernelBuilder::default()
                .structure("orc_entry", entry)
                .structure("arch", "orc_unwind_ip:8 orc_unwind:8 num_orcs:4")
                .structure("module", "arch:arch")
                .structure("pt_regs", "bp:8 di:8 ip:8 cs:8 flags:8 sp:8")
                .build();
            let [text, starts, entries, stack] = [(); 4].map(|()| machine.allocate());
            for (index, &(kind, sp, sp_offset, bp, bp_offset)) in (0..).zip(table) {
                let slot = starts + 4 * index;
                machine.write(slot, &((text + 16 * index - slot) as u32).to_le_bytes());
                let members = [
                    ("orc_entry.type", kind),
                    ("orc_entry.sp_reg", sp),
                    ("orc_entry.sp_offset", sp_offset as u64),
                    ("orc_entry.bp_reg", bp),
                    ("orc_entry.bp_offset", bp_offset as u64),
                    ("orc_entry.signal", (kind != kind::CALL).into()),
                ];
                machine.set(entries + 6 * index, &members);
            }
            let module = machine.object(&[
                ("module.arch.orc_unwind_ip", starts.0),
                ("module.arch.orc_unwind", entries.0),
                ("module.arch.num_orcs", table.len() as u64),
            ]);
            // Each word of the stack holds its own offset, plus 0x1000.
            for offset in (0..256).step_by(8) {
                machine.set_word(stack + offset, 0x1000 + offset);
            }
            Self {
                machine,
                module,
                text,
                stack,
            }
        }

        /// Unwinds from `pc`, with rsp at the start of the stack and rbp 128 bytes into it.
        fn caller(&self, pc: VirtAddr) -> Option<Registers> {
            let guest = self.machine.guest();
            let frame = Registers::caller(pc.0, self.stack, Some(self.stack.0 + 128));
            Orc::find(&guest, Some(self.module), pc)?.caller(&guest, &frame)
        }
    }

    fn rip_rsp_rbp(frame: Registers) -> [u64; 3] {
        [RIP, RSP, RBP].map(|number| frame.values[number].unwrap())
    }

    #[test]
    fn each_instruction_is_unwound_by_the_last_entry_at_or_before_it() {
        let it = Fixture::new(&[
            (kind::CALL, base::SP, 8, base::UNCHANGED, 0),
            (kind::CALL, base::SP, 48, base::PREVIOUS_SP, -16),
            (kind::CALL, base::BP, 16, base::BP, 0),
        ]);
        let caller = |offset| rip_rsp_rbp(it.caller(it.text + offset).unwrap());
        let stack = it.stack.0;
        assert_eq!(caller(15), [0x1000, stack + 8, stack + 128]);
        assert_eq!(caller(16), [0x1000 + 40, stack + 48, 0x1000 + 32]);
        assert_eq!(caller(40), [0x1000 + 136, stack + 144, 0x1000 + 128]);
        assert!(it.caller(it.text).unwrap().after_call);
        assert_eq!(it.caller(it.text - 1), None);
    }

    #[test]
    fn an_interrupt_frame_leads_to_the_interrupted_instruction() {
        let it = Fixture::new(&[
            (kind::REGISTERS, base::SP, 0, base::UNCHANGED, 0),
            (kind::RETURN_FRAME, base::SP, 16, base::UNCHANGED, 0),
        ]);
        for (offset, rbp) in [(0, 0x1000), (16, it.stack.0 + 128)] {
            let caller = it.caller(it.text + offset).unwrap();
            assert_eq!(rip_rsp_rbp(caller), [0x1000 + 16, 0x1000 + 40, rbp]);
            assert_eq!(
                (caller.after_call, caller.saved_in),
                (false, Some(it.stack))
            );
        }
    }

    #[test]
    fn unwinding_stops_at_the_end_of_a_stack_and_where_it_makes_no_progress() {
        const END_OF_STACK: u64 = 1;
        let mut it = Fixture::new(&[
            (END_OF_STACK, base::SP, 8, base::UNCHANGED, 0),
            (kind::CALL, base::R10, 0, base::UNCHANGED, 0),
            (kind::CALL, base::SP, 0, base::UNCHANGED, 0),
        ]);
        assert!(it.caller(it.text + 32).is_some());
        it.machine.set_word(it.stack - 8, it.text.0 + 32);
        assert_eq!([0, 16, 32].map(|at| it.caller(it.text + at)), [None; 3]);
    }
}

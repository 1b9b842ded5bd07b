use super::*;
use crate::testing::{FakeMachine, KernelBuilder};

/// The last members of `orc_entry`, the number of the type for a call, and the numbers of the bases.
type Format = (&'static str, u64, &'static [Base]);

const FORMATS: [Format; 3] = [
    ("type:2b end:1b", 0, NUMBERINGS[0]),
    ("type:3b signal:1b", 2, NUMBERINGS[0]),
    ("type:3b signal:1b", 2, NUMBERINGS[1]),
];

/// A machine with one module, whose ORC table covers the code at `text` in steps of 16 bytes.
struct Fixture {
    machine: FakeMachine,
    module: VirtAddr,
    text: VirtAddr,
    stack: VirtAddr,
}

impl Fixture {
    /// Each entry is its type, the base and offset of the stack pointer, and those of rbp.
    fn new((end, call, bases): Format, table: &[(Option<Kind>, Base, i16, Base, i16)]) -> Self {
        let entry = format!("sp_offset:2 bp_offset:2 sp_reg:4b bp_reg:4b {end}");
        let number = |base| bases.iter().position(|&it| it == base).unwrap() as u64;
        let mut machine = KernelBuilder::default()
            .structure("orc_entry", &entry)
            .structure("arch", "orc_unwind_ip:8 orc_unwind:8 num_orcs:4")
            .structure("module", "arch:arch")
            .structure("pt_regs", "bp:8 di:8 ip:8 cs:8 flags:8 sp:8")
            .symbol("__start_orc_unwind_ip")
            .symbol("__stop_orc_unwind_ip")
            .symbol(KNOWN_FUNCTION)
            .symbol("__start_orc_unwind")
            .symbol("rest_of_orc_unwind")
            .build();
        let known = Orc::entry(&machine.guest(), None, machine.symbol(KNOWN_FUNCTION));
        machine.set(known.unwrap(), &[("orc_entry.sp_reg", number(Base::Sp))]);
        let [text, starts, entries, stack] = [(); 4].map(|()| machine.allocate());
        for (index, &(kind, sp, sp_offset, bp, bp_offset)) in (0..).zip(table) {
            let slot = starts + 4 * index;
            machine.write(slot, &((text + 16 * index - slot) as u32).to_le_bytes());
            let members = [
                ("orc_entry.type", kind.map_or(1, |kind| call + kind as u64)),
                ("orc_entry.sp_reg", number(sp)),
                ("orc_entry.sp_offset", sp_offset as u64),
                ("orc_entry.bp_reg", number(bp)),
                ("orc_entry.bp_offset", bp_offset as u64),
            ];
            machine.set(entries + 6 * index, &members);
            if end.contains("signal") && kind != Some(Kind::Call) {
                machine.set(entries + 6 * index, &[("orc_entry.signal", 1)]);
            }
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
    for format in FORMATS {
        let it = Fixture::new(
            format,
            &[
                (Some(Kind::Call), Base::Sp, 8, Base::Unchanged, 0),
                (Some(Kind::Call), Base::Sp, 48, Base::PreviousSp, -16),
                (Some(Kind::Call), Base::Bp, 16, Base::Bp, 0),
            ],
        );
        let caller = |offset| rip_rsp_rbp(it.caller(it.text + offset).unwrap());
        let stack = it.stack.0;
        assert_eq!(caller(15), [0x1000, stack + 8, stack + 128]);
        assert_eq!(caller(16), [0x1000 + 40, stack + 48, 0x1000 + 32]);
        assert_eq!(caller(40), [0x1000 + 136, stack + 144, 0x1000 + 128]);
        assert!(it.caller(it.text).unwrap().after_call);
        assert_eq!(it.caller(it.text - 1), None);
    }
}

#[test]
fn an_interrupt_frame_leads_to_the_interrupted_instruction() {
    for format in FORMATS {
        let it = Fixture::new(
            format,
            &[
                (Some(Kind::Registers), Base::Sp, 0, Base::Unchanged, 0),
                (Some(Kind::ReturnFrame), Base::Sp, 16, Base::Unchanged, 0),
            ],
        );
        for (offset, rbp) in [(0, 0x1000), (16, it.stack.0 + 128)] {
            let caller = it.caller(it.text + offset).unwrap();
            assert_eq!(rip_rsp_rbp(caller), [0x1000 + 16, 0x1000 + 40, rbp]);
            assert_eq!(
                (caller.after_call, caller.saved_in),
                (false, Some(it.stack))
            );
        }
    }
}

#[test]
fn unwinding_stops_at_the_end_of_a_stack_and_where_it_makes_no_progress() {
    let mut it = Fixture::new(
        FORMATS[2],
        &[
            (None, Base::Sp, 8, Base::Unchanged, 0),
            (Some(Kind::Call), Base::Register(R10), 0, Base::Unchanged, 0),
            (Some(Kind::Call), Base::Sp, 0, Base::Unchanged, 0),
        ],
    );
    assert!(it.caller(it.text + 32).is_some());
    it.machine.set_word(it.stack - 8, it.text.0 + 32);
    assert_eq!([0, 16, 32].map(|at| it.caller(it.text + at)), [None; 3]);
}

#[test]
fn an_unknown_numbering_unwinds_nothing_and_is_reported() {
    let format = (FORMATS[2].0, 2, &[Base::Unchanged, Base::Sp][..]);
    let it = Fixture::new(
        format,
        &[(Some(Kind::Call), Base::Sp, 8, Base::Unchanged, 0)],
    );
    assert_eq!(it.caller(it.text), None);
    assert_eq!(it.machine.kernel.lacks(), ["ORC_REG_SP"]);
}

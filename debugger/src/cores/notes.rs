//! The notes of a core, as Linux writes them in fs/binfmt_elf.c.

use linger_emulator::conversation::Registers;
use linger_introspection::Process;

use crate::elf::{Class, PAGE, Writer};

const NT_PRSTATUS: u32 = 1;
const NT_PRFPREG: u32 = 2;
const NT_PRPSINFO: u32 = 3;
const NT_AUXV: u32 = 6;
const NT_X86_XSTATE: u32 = 0x202;
const NT_FILE: u32 = 0x4649_4c45;
/// Linux keeps `xcr0` at this offset of an `xsave` area, so that a reader knows the area's parts.
const XCR0_OFFSET: usize = 464;

/// Adds one thread's registers.
pub fn add_thread(notes: &mut Writer, tid: u32, registers: &Registers) {
    let class = notes.class;
    let mut status = Writer::new(class);
    // The signal, the masks of signals, and after the thread's id those of its relatives and its times.
    status.put(&[0; 16]).word(0).word(0).u32(tid).put(&[0; 12]);
    status.put(&vec![0; class.pick(32, 64)]);
    let [ds, es, fs, gs] = registers.selectors;
    let words = match class {
        Class::Bits64 => [
            &registers.pt_regs[..],
            &registers.segment_bases,
            &registers.selectors,
        ]
        .concat(),
        Class::Bits32 => {
            let first =
                ["rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rax"].map(|it| registers.general(it));
            let last =
                ["orig_rax", "rip", "cs", "eflags", "rsp", "ss"].map(|it| registers.general(it));
            [&first[..], &[ds, es, fs, gs], &last].concat()
        }
    };
    for word in words {
        status.word(word);
    }
    let has_floating_point = 1;
    notes.note("CORE", NT_PRSTATUS, &status.word(has_floating_point).bytes);

    let mut xsave = registers.xsave.clone();
    xsave[XCR0_OFFSET..Registers::HEADER].fill(0);
    xsave[XCR0_OFFSET] = xsave[Registers::HEADER];
    if class == Class::Bits64 {
        notes.note("CORE", NT_PRFPREG, &xsave[..Registers::HEADER]);
    }
    notes.note("LINUX", NT_X86_XSTATE, &xsave);
}

/// Adds the process's name, its auxiliary vector, and the list of the files that it has mapped.
pub fn add_process(notes: &mut Writer, process: &Process) {
    let (class, name) = (notes.class, process.name.as_bytes());
    let mut info = Writer::new(class);
    info.put(&vec![0; class.pick(12, 24)])
        .u32(process.pid)
        .put(&[0; 12]);
    // gdb prints the command line as it opens the core. That may hold a secret, so the name stands in.
    notes.note(
        "CORE",
        NT_PRPSINFO,
        &info.text(name, 16).text(name, 80).bytes,
    );

    let entries = process.auxv.chunks(class.pick(8, 16));
    let used = entries
        .take_while(|it| it.iter().any(|&byte| byte != 0))
        .flatten()
        .copied();
    let end = vec![0; class.pick(8, 16)];
    notes.note("CORE", NT_AUXV, &Vec::from_iter(used.chain(end)));

    let mapped = || {
        process
            .mappings
            .iter()
            .filter_map(|it| Some((it, it.file.as_ref()?)))
    };
    let mut files = Writer::new(class);
    files.word(mapped().count() as u64).word(PAGE);
    for (mapping, _) in mapped() {
        files
            .word(mapping.extent.start)
            .word(mapping.extent.end)
            .word(mapping.offset / PAGE);
    }
    for (_, file) in mapped() {
        files.put(file.path.as_bytes()).put(&[0]);
    }
    notes.note("CORE", NT_FILE, &files.bytes);
}

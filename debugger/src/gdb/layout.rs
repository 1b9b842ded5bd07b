//! The registers that gdb is told of, and the order in which it gets their bytes.

use linger_emulator::conversation::Registers;
use linger_introspection::{PT_REGS_WORDS, XSAVE_BYTES};

use crate::elf::Class;

const TYPES_OF_CORE: &str = include_str!("core-types.xml");
const TYPES_OF_SSE: &str = include_str!("sse-types.xml");
const GENERAL: [&str; 16] = [
    "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15",
];
const GENERAL_IN_32_BITS: [&str; 8] = ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi"];

struct Register {
    name: String,
    kind: &'static str,
    bytes: Vec<u8>,
}

/// A group of registers that gdb knows by this name.
struct Feature {
    name: &'static str,
    types: &'static str,
    registers: Vec<Register>,
}

/// The XML that describes the registers to gdb.
pub fn description(class: Class) -> String {
    let any = Registers {
        pt_regs: [0; PT_REGS_WORDS],
        segment_bases: [0; 2],
        selectors: [0; 4],
        xsave: vec![0; XSAVE_BYTES],
    };
    let architecture = class.pick("i386", "i386:x86-64");
    let mut xml = format!("<target><architecture>{architecture}</architecture>");
    for Feature {
        name,
        types,
        registers,
    } in features(class, &any)
    {
        xml += &format!(r#"<feature name="org.gnu.gdb.i386.{name}">{types}"#);
        for Register { name, kind, bytes } in registers {
            xml += &format!(
                r#"<reg name="{name}" bitsize="{}" type="{kind}"/>"#,
                8 * bytes.len()
            );
        }
        xml += "</feature>";
    }
    xml + "</target>"
}

pub fn bytes(class: Class, values: &Registers) -> Vec<u8> {
    let registers = features(class, values)
        .into_iter()
        .flat_map(|it| it.registers);
    registers.flat_map(|it| it.bytes).collect()
}

fn register(name: impl Into<String>, kind: &'static str, bytes: &[u8]) -> Register {
    let (name, bytes) = (name.into(), bytes.to_vec());
    Register { name, kind, bytes }
}

fn features(class: Class, values: &Registers) -> Vec<Feature> {
    let (count, xsave) = (class.pick(8, 16), &values.xsave);
    let low = (0..count).map(|n| {
        register(
            format!("xmm{n}"),
            "vec128",
            &xsave[Registers::XMM + 16 * n..][..16],
        )
    });
    let mxcsr = register("mxcsr", "int", &xsave[Registers::MXCSR..][..4]);
    let high = (0..count).map(|n| {
        register(
            format!("ymm{n}h"),
            "uint128",
            &xsave[Registers::YMM_HIGH + 16 * n..][..16],
        )
    });
    let bases = ["fs_base", "gs_base"].into_iter().zip(values.segment_bases);
    let bases = bases.map(|(name, base)| register(name, "int", &base.to_le_bytes()));
    let feature = |name, types, registers| Feature {
        name,
        types,
        registers,
    };
    let mut all = vec![
        feature("core", TYPES_OF_CORE, core(class, values)),
        feature("sse", TYPES_OF_SSE, low.chain([mxcsr]).collect()),
        feature("avx", "", high.collect()),
    ];
    // gdb aborts if it is offered these for 32-bit code.
    all.extend((class == Class::Bits64).then(|| feature("segments", "", bases.collect())));
    all
}

fn core(class: Class, values: &Registers) -> Vec<Register> {
    let general = class
        .pick(&GENERAL_IN_32_BITS[..], &GENERAL)
        .iter()
        .chain(&["rip"]);
    let mut all = Vec::from_iter(general.map(|&name| {
        let kind = match name {
            "rip" => "code_ptr",
            "rsp" | "rbp" => "data_ptr",
            _ => class.pick("int32", "int64"),
        };
        let bytes = &values.general(name).to_le_bytes()[..class.pick(4, 8)];
        register(
            format!("{}{}", class.pick('e', 'r'), &name[1..]),
            kind,
            bytes,
        )
    }));
    let narrow = |name, kind, value: u64| register(name, kind, &value.to_le_bytes()[..4]);
    all.push(narrow("eflags", "eflags", values.general("eflags")));
    all.extend(["cs", "ss"].map(|name| narrow(name, "int32", values.general(name) & 0xffff)));
    let selectors = ["ds", "es", "fs", "gs"].into_iter().zip(values.selectors);
    all.extend(selectors.map(|(name, value)| narrow(name, "int32", value)));

    let xsave = &values.xsave;
    all.extend((0..8).map(|n| {
        register(
            format!("st{n}"),
            "i387_ext",
            &xsave[Registers::X87 + 16 * n..][..10],
        )
    }));
    let half = |at: usize| u64::from(u16::from_le_bytes([xsave[at], xsave[at + 1]]));
    // `xsave` has one bit for each register that is in use, and gdb wants two for each empty one.
    let empty = (0..8)
        .filter(|n| xsave[4] >> n & 1 == 0)
        .fold(0, |tags, n| tags | 3 << (2 * n));
    let control = [("fctrl", half(0)), ("fstat", half(2)), ("ftag", empty)].into_iter();
    // QEMU's record of the last x87 instruction is not passed on.
    let unknown = ["fiseg", "fioff", "foseg", "fooff", "fop"].map(|name| (name, 0));
    all.extend(
        control
            .chain(unknown)
            .map(|(name, value)| narrow(name, "int", value)),
    );
    all
}

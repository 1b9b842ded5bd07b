//! Maps the names of TCG's opcodes to the engine's [`Opcode`]s.
//!
//! Every opcode is listed, including those that should never occur. A test compares the list with
//! the built QEMU, so an upgrade cannot add an op that silently drops taint.

use crate::ir::{Lanewise, Opcode, Shift};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpcodeStatus {
    Known(Opcode),
    /// QEMU does not emit this op for an x86 guest on an AVX2 host. If it occurs, the run fails.
    NeverEmitted,
}

/// Looks an opcode up by QEMU's name for it, such as `add_i64`. Returns `None` if it is not listed.
pub fn entry(name: &str) -> Option<OpcodeStatus> {
    use Opcode::*;
    let (stem, suffix) = match name.rsplit_once('_') {
        Some((stem, suffix @ ("i32" | "i64" | "i128" | "vec"))) => (stem, suffix),
        _ => (name, ""),
    };
    let load = |size, signed| LoadEnv { size, signed };
    let extend = |from, signed| Extend { from, signed };

    Some(OpcodeStatus::Known(match stem {
        "mov" => Mov,
        "not" => Not,
        "and" => And,
        "andc" => AndNot,
        "or" => Or,
        "orc" => OrNot,
        "xor" => Xor,
        "eqv" => Eqv,
        "nand" => Nand,
        "nor" => Nor,
        "neg" => Neg,
        "add" => Add,
        "sub" => Sub,
        "mul" => Mul,
        "add2" => Add2,
        "sub2" => Sub2,
        "mulu2" => MulWide { signed: false },
        "muls2" => MulWide { signed: true },
        "shl" => Shift(self::Shift::Left),
        "shr" => Shift(self::Shift::Right),
        "sar" => Shift(self::Shift::Arithmetic),
        "rotl" => Shift(self::Shift::RotateLeft),
        "rotr" => Shift(self::Shift::RotateRight),
        "shli" => ShiftLanes(self::Shift::Left),
        "shri" => ShiftLanes(self::Shift::Right),
        "sari" => ShiftLanes(self::Shift::Arithmetic),
        "deposit" => Deposit,
        "extract" => Extract { signed: false },
        "sextract" => Extract { signed: true },
        "extract2" => Extract2,
        "ext8u" => extend(1, false),
        "ext8s" => extend(1, true),
        "ext16u" => extend(2, false),
        "ext16s" => extend(2, true),
        "ext32u" => extend(4, false),
        "ext32s" => extend(4, true),
        "extu_i32" => Widen { signed: false },
        "ext_i32" => Widen { signed: true },
        "extrl_i64" => LowHalf,
        "extrh_i64" => HighHalf,
        "bswap16" => Bswap(2),
        "bswap32" => Bswap(4),
        "bswap64" => Bswap(8),
        "ctpop" => PopCount,
        "clz" => LeadingZeros,
        "ctz" => TrailingZeros,
        "setcond" => SetCond,
        "negsetcond" => NegSetCond,
        "movcond" => MovCond,
        "cmp" => CompareLanes,
        "abs" => Lanewise(self::Lanewise::Abs),
        "umin" | "smin" | "umax" | "smax" | "usadd" | "ssadd" | "ussub" | "sssub" => {
            Lanewise(lanewise(stem))
        }
        "dup" => Dup,
        "dupm" => DupEnv,
        "ld" => load(None, false),
        "ld8u" => load(Some(1), false),
        "ld8s" => load(Some(1), true),
        "ld16u" => load(Some(2), false),
        "ld16s" => load(Some(2), true),
        "ld32u" => load(Some(4), false),
        "ld32s" => load(Some(4), true),
        "st" => StoreEnv { size: None },
        "st8" => StoreEnv { size: Some(1) },
        "st16" => StoreEnv { size: Some(2) },
        "st32" => StoreEnv { size: Some(4) },
        "qemu_ld" => Load,
        "qemu_st" => Store,
        "call" => Call,
        "set_label" => Label,
        "insn_start" => InstructionStart,
        "br" | "brcond" | "mb" | "discard" | "exit_tb" | "goto_tb" | "goto_ptr" => Control,

        // x86 division is done by helpers.
        "div" | "divu" | "rem" | "remu" | "div2" | "divu2"
        // These are for other hosts, or for plugins.
        | "muluh" | "mulsh" | "brcond2" | "setcond2" | "dup2" | "qemu_st8" | "plugin_cb"
        | "plugin_mem_cb" | "last_generic"
        // These vector ops are for other guests. x86's variable shifts and blends use helpers.
        | "rotli" | "shls" | "shrs" | "sars" | "rotls" | "shlv" | "shrv" | "sarv" | "rotlv"
        | "rotrv" | "bitsel" | "cmpsel" => return Some(OpcodeStatus::NeverEmitted),
        // These are internal to the x86 back end, which uses them for vector ops that the host
        // lacks.
        _ if suffix == "vec" && stem.starts_with("x86_") => return Some(OpcodeStatus::NeverEmitted),
        _ => return None,
    }))
}

fn lanewise(stem: &str) -> Lanewise {
    let signed = stem.starts_with('s');
    match &stem[1..] {
        "min" => Lanewise::Min { signed },
        "max" => Lanewise::Max { signed },
        "sadd" => Lanewise::SaturatingAdd { signed },
        _ => Lanewise::SaturatingSub { signed },
    }
}

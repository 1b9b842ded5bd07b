//! Maps the name of each of QEMU's helpers to what it does to data.
//!
//! Every helper is listed, including those that linger's machine never calls. A test compares the
//! list with the built QEMU, so an upgrade cannot add a helper that silently drops taint.

use super::shuffle::Shuffle;
use super::x87::Operand::{Ft0, Pushed, St0, St1, StN};
use super::{Helper, MemoryModel, Model, Scalar, Vector, X87};
use crate::cpu::{R11, RAX, RBX, RCX, RDX};
use crate::ir::Shift;

/// Looks a helper up by QEMU's name for it, such as `pshufb_xmm`. Returns `None` if it is not
/// listed.
pub fn entry(name: &str) -> Option<Helper> {
    let (stem, size) = match name.rsplit_once('_') {
        Some((stem, "mmx")) => (stem, 8),
        Some((stem, "xmm")) => (stem, 16),
        Some((stem, "ymm")) => (stem, 32),
        _ => (name, 16),
    };
    let model = || {
        (scalar(stem, size).map(Model::Scalar))
            .or_else(|| x87(stem).map(Model::X87))
            .or_else(|| memory(stem, size).map(Model::Memory))
            .or_else(|| narrow_vector(stem).map(|(rule, size)| Model::Vector(rule, size)))
            .or_else(|| vector(stem, size).map(|rule| Model::Vector(rule, size)))
            .or_else(|| is_never_called(stem).then_some(Model::Conservative))
    };
    inline(name)
        .or_else(|| inline(stem))
        .or_else(|| model().map(Helper::Modelled))
}

/// Returns true if `word` is in the space-separated `list`.
fn among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// Looks up the helpers that the pass handles itself, without a [`Model`].
fn inline(name: &str) -> Option<Helper> {
    const COMPARISONS: &str = "cc_compute_all cc_compute_c cc_compute_nz read_eflags write_eflags
        fcom_ST0_FT0 fucom_ST0_FT0 fcomi_ST0_FT0 fucomi_ST0_FT0 fxam_ST0 ucomiss comiss ucomisd
        comisd ptest vtestps vtestpd boundw boundl clz_i32 clz_i64 ctz_i32 ctz_i64";
    const CONTROL_FLOW: &str = "ljmp_protected lcall_real lcall_protected iret_real iret_protected
        lret_protected sysenter sysexit sysret pause raise_interrupt raise_exception icebp into
        single_step rechecking_single_step hlt monitor mwait lookup_tb_ptr exit_atomic linger_probe
        linger_request linger_pause";
    const SYSTEM_STATE: &str = "cr4_testbit lsl lar verr verw lldt ltr load_seg clts set_dr get_dr
        rdpid rdpmc check_io bpt_io svm_check_intercept svm_check_io flush_page wrmsr read_cr8
        write_crN xgetbv xsetbv rdpkru wrpkru rdrand";
    // Moving or emptying the x87 stack leaves the registers' contents in place, so their tags stay
    // too.
    const FPU_CONTROL: &str = "fpush fpop fdecstp fincstp ffree_STN fchs_ST0 fabs_ST0 fnstsw fnstcw
        fldcw fclex fwait fninit fstenv fldenv ldmxcsr update_mxcsr enter_mmx emms";

    Some(match name {
        "cpuid" => Helper::Clears(&[RAX, RBX, RCX, RDX]),
        "rdtsc" | "rdmsr" => Helper::Clears(&[RAX, RDX]),
        "syscall" => Helper::Clears(&[RCX, R11]),
        "pcmpestri" | "pcmpistri" => Helper::Clears(&[RCX]),
        "divb_AL" | "idivb_AL" => Helper::Divides(1),
        "divw_AX" | "idivw_AX" => Helper::Divides(2),
        "divl_EAX" | "idivl_EAX" => Helper::Divides(4),
        "divq_EAX" | "idivq_EAX" => Helper::Divides(8),
        "aaa" | "aas" | "daa" | "das" => Helper::AdjustsAx,
        // This is linger's fast path for `rep movs` and `rep stos`. It moves the tags in memory
        // itself, and does nothing if the instruction's registers are tainted.
        "linger_string" => Helper::MovesNoData,
        "inb" | "inw" | "inl" => Helper::PortIn,
        "outb" => Helper::PortOut(1),
        "outw" => Helper::PortOut(2),
        "outl" => Helper::PortOut(4),
        _ => {
            let lists = [COMPARISONS, CONTROL_FLOW, SYSTEM_STATE, FPU_CONTROL];
            return lists
                .iter()
                .any(|list| among(name, list))
                .then_some(Helper::MovesNoData);
        }
    })
}

fn scalar(name: &str, size: u8) -> Option<Scalar> {
    Some(match name {
        "crc32" => Scalar::Crc32,
        "aam" | "aad" => Scalar::MixesAx,
        "pdep" => Scalar::DepositBits,
        "pext" => Scalar::ExtractBits,
        "cvtss2si" | "cvttss2si" => Scalar::FloatToInteger { from: 4, to: 4 },
        "cvtsd2si" | "cvttsd2si" => Scalar::FloatToInteger { from: 8, to: 4 },
        "cvtss2sq" | "cvttss2sq" => Scalar::FloatToInteger { from: 4, to: 8 },
        "cvtsd2sq" | "cvttsd2sq" => Scalar::FloatToInteger { from: 8, to: 8 },
        "cvtsi2ss" | "cvtsq2ss" => Scalar::IntegerToFloat { to: 4 },
        "cvtsi2sd" | "cvtsq2sd" => Scalar::IntegerToFloat { to: 8 },
        "movmskps" => Scalar::Signs { lane: 4, size },
        "movmskpd" => Scalar::Signs { lane: 8, size },
        "memset" => Scalar::Memset,
        _ => return None,
    })
}

fn x87(name: &str) -> Option<X87> {
    let calculate = |to, with| X87::Calculate { to, with };
    let (stem, operands) = name.split_once('_').unwrap_or((name, ""));
    let is_arithmetic = among(stem, "fadd fmul fsub fsubr fdiv fdivr");
    Some(match (stem, operands) {
        ("flds" | "fldl" | "fildl" | "fldz", "FT0") => X87::Load(Ft0),
        ("flds" | "fldl" | "fildl" | "fildll", "ST0") => X87::Load(Pushed),
        (_, "ST0") if among(stem, "fld1 fldl2t fldl2e fldpi fldlg2 fldln2 fldz") => X87::Load(St0),
        (_, "ST0") if among(stem, "fsts fstl fist fistl fistll fistt fisttl fisttll") => X87::Store,
        ("fmov", "ST0_FT0") => X87::Copy { to: St0, from: Ft0 },
        ("fmov", "FT0_STN") => X87::Copy { to: Ft0, from: StN },
        ("fmov", "ST0_STN") => X87::Copy { to: St0, from: StN },
        ("fmov", "STN_ST0") => X87::Copy { to: StN, from: St0 },
        ("fxchg", "ST0_STN") => X87::Exchange,
        (_, "ST0_FT0") if is_arithmetic => calculate(St0, Ft0),
        (_, "STN_ST0") if is_arithmetic => calculate(StN, St0),
        ("f2xm1" | "fsqrt" | "frndint" | "fsin" | "fcos", "") => calculate(St0, St0),
        ("fprem" | "fprem1" | "fscale", "") => calculate(St0, St1),
        ("fyl2x" | "fyl2xp1" | "fpatan", "") => calculate(St1, St0),
        ("fsincos" | "fxtract", "") => X87::MayPush { constant: false },
        ("fptan", "") => X87::MayPush { constant: true },
        _ => return None,
    })
}

fn memory(name: &str, size: u8) -> Option<MemoryModel> {
    let gather = |index, element| MemoryModel::Gather {
        index,
        element,
        size,
    };
    Some(match name {
        "fldt_ST0" => MemoryModel::LoadX87 { converts: false },
        "fbld_ST0" => MemoryModel::LoadX87 { converts: true },
        "fstt_ST0" => MemoryModel::StoreX87 { converts: false },
        "fbst_ST0" => MemoryModel::StoreX87 { converts: true },
        "fsave" => MemoryModel::LegacyState { saves: true },
        "frstor" => MemoryModel::LegacyState { saves: false },
        "fxsave" => MemoryModel::State {
            saves: true,
            masked: false,
        },
        "fxrstor" => MemoryModel::State {
            saves: false,
            masked: false,
        },
        "xsave" | "xsaveopt" => MemoryModel::State {
            saves: true,
            masked: true,
        },
        "xrstor" => MemoryModel::State {
            saves: false,
            masked: true,
        },
        "maskmov" => MemoryModel::MaskedStore { source: 0, size },
        "vpmaskmovd_st" | "vpmaskmovq_st" => MemoryModel::MaskedStore { source: 1, size },
        "vpgatherdd" => gather(4, 4),
        "vpgatherdq" => gather(4, 8),
        "vpgatherqd" => gather(8, 4),
        "vpgatherqq" => gather(8, 8),
        _ => return None,
    })
}

/// Looks up the vector helpers that write less than an XMM register, and how many bytes they write.
fn narrow_vector(name: &str) -> Option<(Vector, u8)> {
    Some(match name {
        "fma4ss" => (Vector::Lanes(4), 4),
        "fma4sd" => (Vector::Lanes(8), 8),
        "cvtpi2ps" | "cvtps2pi" | "cvttps2pi" => (Vector::Lanes(4), 8),
        "cvtpd2pi" | "cvttpd2pi" => (Vector::Convert { from: 8, to: 4 }, 8),
        _ => return None,
    })
}

/// Returns the size that the letter `b`, `w`, `d` or `q` means in an x86 mnemonic.
fn lane_of(letter: u8) -> Option<u8> {
    b"bwdq"
        .iter()
        .position(|&known| known == letter)
        .map(|index| 1 << index)
}

fn vector(name: &str, size: u8) -> Option<Vector> {
    use Vector::*;
    let four = |lane, first| Shuffle(self::Shuffle::Four { lane, first });
    let duplicate = |lane, odd| Shuffle(self::Shuffle::Duplicate { lane, odd });
    Some(match name {
        "pavgb" | "psignb" => Lanes(1),
        "pavgw" | "psignw" | "pmulhuw" | "pmulhw" | "pmulhrsw" | "pmaddubsw" => Lanes(2),
        "psignd" | "pmaddwd" | "cvtdq2ps" | "cvtps2dq" | "cvttps2dq" => Lanes(4),
        "dpps" | "dppd" | "mpsadbw" | "aesimc" | "aeskeygenassist" => Lanes(16),
        "sha1rnds4_f0" | "sha1rnds4_f1" | "sha1rnds4_f2" | "sha1rnds4_f3" | "sha1nexte"
        | "sha1msg1" | "sha1msg2" | "sha256rnds2" | "sha256msg1" | "sha256msg2" => Lanes(16),
        "pmuludq" | "pmuldq" => PartOfLanes {
            lane: 8,
            from: 4,
            to: 8,
        },
        "psadbw" => PartOfLanes {
            lane: 8,
            from: 8,
            to: 2,
        },
        "phminposuw" => PartOfLanes {
            lane: 16,
            from: 16,
            to: 2,
        },
        "cvtss2sd" => LowLane {
            from: 4,
            to: 8,
            both: false,
        },
        "cvtsd2ss" => LowLane {
            from: 8,
            to: 4,
            both: false,
        },
        "cvtps2pd" | "cvtdq2pd" | "cvtpi2pd" => Convert { from: 4, to: 8 },
        "cvtpd2ps" | "cvtpd2dq" | "cvttpd2dq" => Convert { from: 8, to: 4 },
        "cvtph2ps" => Convert { from: 2, to: 4 },
        "cvtps2ph" => Convert { from: 4, to: 2 },
        "pcmpestrm" | "pcmpistrm" => CompareIntoXmm0,
        "packsswb" | "packuswb" => Pack(2),
        "packssdw" | "packusdw" => Pack(4),
        "phaddw" | "phaddsw" | "phsubw" | "phsubsw" => Horizontal(2),
        "phaddd" | "phsubd" | "haddps" | "hsubps" => Horizontal(4),
        "haddpd" | "hsubpd" => Horizontal(8),
        "pslldq" => ShiftBytes(Shift::Left),
        "psrldq" => ShiftBytes(Shift::Right),
        "palignr" => AlignRight,
        "pshufw" | "pshuflw" => four(2, 0),
        "pshufhw" => four(2, 8),
        "pshufd" | "vpermilps_imm" => four(4, 0),
        "vpermq" => four(8, 0),
        "shufps" => Shuffle(self::Shuffle::Singles),
        "shufpd" | "vpermilpd_imm" => Shuffle(self::Shuffle::Doubles),
        "pmovsldup" => duplicate(4, false),
        "pmovshdup" => duplicate(4, true),
        "pmovdldup" => duplicate(8, false),
        "pshufb" => Shuffle(self::Shuffle::ByIndex(1)),
        "vpermilps" => Shuffle(self::Shuffle::ByIndex(4)),
        "vpermilpd" => Shuffle(self::Shuffle::ByIndex(8)),
        "vpermd" => Shuffle(self::Shuffle::AcrossBlocks),
        "vpermdq" => Shuffle(self::Shuffle::Halves),
        "pblendw" => Blend(2),
        "blendps" => Blend(4),
        "blendpd" => Blend(8),
        "pblendvb" => BlendBySign(1),
        "blendvps" => BlendBySign(4),
        "blendvpd" => BlendBySign(8),
        "vpmaskmovd" => MaskBySign(4),
        "vpmaskmovq" => MaskBySign(8),
        "aesenc" | "aesdec" => AesRound,
        "aesenclast" | "aesdeclast" => AesLastRound(name == "aesdeclast"),
        "pclmulqdq" => CarrylessMultiply,
        _ => return by_lane_letters(name).or_else(|| floating_point(name, size)),
    })
}

/// Looks up the families whose names include their lane sizes, such as `pmovzxbw`.
fn by_lane_letters(name: &str) -> Option<Vector> {
    let shift = |kind: &[u8], lane: u8, each| {
        let shift = match kind {
            b"ll" => Shift::Left,
            b"rl" => Shift::Right,
            b"ra" => Shift::Arithmetic,
            _ => return None,
        };
        Some(Vector::ShiftLanes {
            lane: lane_of(lane)?,
            shift,
            each,
        })
    };
    if let Some(&[sign @ (b's' | b'z'), b'x', from, to]) = name.as_bytes().strip_prefix(b"pmov") {
        let (from, to) = (lane_of(from)?, lane_of(to)?);
        return Some(Vector::Extend {
            from,
            to,
            signed: sign == b's',
        });
    }
    if let Some(&[half, lane, ..]) = name.as_bytes().strip_prefix(b"punpck") {
        return Some(Vector::Unpack {
            lane: lane_of(lane)?,
            high: half == b'h',
        });
    }
    match *name.as_bytes() {
        [b'p', b's', a, b, lane] => shift(&[a, b], lane, false),
        [b'v', b'p', b's', a, b, b'v', lane] => shift(&[a, b], lane, true),
        _ => None,
    }
}

fn floating_point(name: &str, size: u8) -> Option<Vector> {
    let (stem, shape) = name.split_at_checked(name.len().checked_sub(2)?)?;
    let (lane, is_packed) = match shape {
        "ps" => (4, true),
        "pd" => (8, true),
        "ss" => (4, false),
        "sd" => (8, false),
        _ => return None,
    };
    let both = among(stem, "add sub mul div min max addsub fma4");
    if stem.starts_with("cmp") {
        Some(Vector::Compare {
            size: if is_packed { size } else { lane },
        })
    } else if !both && !among(stem, "sqrt rsqrt rcp round") {
        None
    } else if is_packed {
        Some(Vector::Lanes(lane))
    } else {
        Some(Vector::LowLane {
            from: lane,
            to: lane,
            both,
        })
    }
}

/// Returns true for the helpers that linger's machine is not expected to call.
fn is_never_called(name: &str) -> bool {
    // The default CPU model has no MPX, SVM, 3DNow! or SSE4a, and the machine has no SMM.
    const NOT_OFFERED: &str = "bndck bndldx32 bndldx64 bndstx32 bndstx64 bnd_jmp rsm vmrun vmmcall
        vmload vmsave stgi clgi pi2fd pi2fw pf2id pf2iw pfacc pfadd pfcmpeq pfcmpge pfcmpgt pfmax
        pfmin pfmul pfnacc pfpnacc pfrcp pfrsqrt pfsub pfsubr pswapd pmulhrw extrq_r extrq_i
        insertq_r insertq_i";
    // QEMU generates inline code for these on an x86-64 host, though `ctpop` needs POPCNT for that.
    const DONE_INLINE: &str = "div_i32 rem_i32 divu_i32 remu_i32 div_i64 rem_i64 divu_i64 remu_i64
        shl_i64 shr_i64 sar_i64 mulsh_i64 muluh_i64 clrsb_i32 clrsb_i64 ctpop_i32 ctpop_i64 ld_i128
        st_i128 nonatomic_cmpxchgo";
    // The CPUs take turns, so atomic ops become plain loads and stores. With AVX2, vector ops are inline.
    let is_generic = name.starts_with("atomic_") || name.starts_with("gvec_");
    is_generic || among(name, NOT_OFFERED) || among(name, DONE_INLINE)
}

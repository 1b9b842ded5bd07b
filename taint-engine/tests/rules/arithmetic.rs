//! The values that ops compute, written from TCG's definitions and independent of the rules.

use linger_taint_engine::ir::{BSWAP_SIGN_EXTEND, EQUAL, Lanewise, Op, Opcode, Shift, low_bytes};

fn signed(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)) as i64 >> (64 - bits)
}

fn extended(value: u64, bits: u32, is_signed: bool) -> u64 {
    if is_signed {
        signed(value, bits) as u64
    } else {
        value << (64 - bits) >> (64 - bits)
    }
}

fn shift(kind: Shift, bits: u32, value: u64, count: u64) -> u64 {
    let count = (count % u64::from(bits)) as u32;
    let wide = u128::from(value);
    match kind {
        Shift::Left => value << count,
        Shift::Right => value >> count,
        Shift::Arithmetic => (signed(value, bits) >> count) as u64,
        Shift::RotateLeft => (wide << count | wide >> (bits - count)) as u64,
        Shift::RotateRight => (wide >> count | wide << (bits - count)) as u64,
    }
}

fn lanewise(kind: Lanewise, bits: u32, a: u64, b: u64) -> u64 {
    let number = |value, is_signed| match is_signed {
        true => i128::from(signed(value, bits)),
        false => i128::from(value),
    };
    let saturate = |value: i128, is_signed| match is_signed {
        true => value.clamp(-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
        false => value.clamp(0, (1 << bits) - 1),
    };
    (match kind {
        Lanewise::Abs => number(a, true).abs(),
        Lanewise::Min { signed } => number(a, signed).min(number(b, signed)),
        Lanewise::Max { signed } => number(a, signed).max(number(b, signed)),
        Lanewise::SaturatingAdd { signed } => {
            saturate(number(a, signed) + number(b, signed), signed)
        }
        Lanewise::SaturatingSub { signed } => {
            saturate(number(a, signed) - number(b, signed), signed)
        }
    }) as u64
}

/// One lane's result. An op with two outputs has the second above the first.
pub fn compute(op: &Op, bits: u32, [a, b, c, d]: [u64; 4]) -> u128 {
    use Opcode::*;
    let join = |low: u64, high: u64| u128::from(low) | u128::from(high) << bits;
    let (position, length) = (op.constant(0) as u32, op.constant(1) as u32);
    let holds = || {
        if op.constant(0) == EQUAL {
            a == b
        } else {
            a < b
        }
    };
    u128::from(match op.opcode {
        Add2 => return join(a, b).wrapping_add(join(c, d)),
        Sub2 => return join(a, b).wrapping_sub(join(c, d)),
        MulWide { signed: false } => return u128::from(a) * u128::from(b),
        MulWide { .. } => {
            return (i128::from(signed(a, bits)) * i128::from(signed(b, bits))) as u128;
        }
        Mov | LowHalf => a,
        HighHalf => a >> 32,
        Not => !a,
        And => a & b,
        AndNot => a & !b,
        Or => a | b,
        OrNot => a | !b,
        Xor => a ^ b,
        Eqv => !(a ^ b),
        Nand => !(a & b),
        Nor => !(a | b),
        Neg => a.wrapping_neg(),
        Add => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        Shift(kind) => shift(kind, bits, a, b),
        ShiftLanes(kind) => {
            assert!(op.lane_bytes > 1, "the host cannot shift bytes");
            shift(kind, bits, a, op.constant(0))
        }
        Deposit => {
            let field = extended(u64::MAX, length, false) << position;
            a & !field | b << position & field
        }
        Extract { signed } => extended(a >> position, length, signed),
        Extract2 => (join(a, b) >> position) as u64,
        Extend { from, signed } => extended(a, 8 * u32::from(from), signed),
        Widen { signed } => extended(a, 32, signed),
        Bswap(size) => {
            let swapped = (a & low_bytes(size.into())).swap_bytes() >> (64 - 8 * size);
            extended(
                swapped,
                8 * u32::from(size),
                op.constant(0) & BSWAP_SIGN_EXTEND != 0,
            )
        }
        PopCount => a.count_ones().into(),
        LeadingZeros | TrailingZeros if a == 0 => b,
        LeadingZeros => (a.leading_zeros() + bits - 64).into(),
        TrailingZeros => a.trailing_zeros().into(),
        SetCond => holds().into(),
        NegSetCond | CompareLanes => u64::from(holds()).wrapping_neg(),
        MovCond if holds() => c,
        MovCond => d,
        Lanewise(kind) => lanewise(kind, bits, a, b),
        other => unreachable!("{other:?} does not only compute"),
    })
}

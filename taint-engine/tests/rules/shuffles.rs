//! A shuffle's model must do to tags exactly what the host's own instruction does to bytes.
#![allow(unsafe_code, reason = "intrinsics")]

use std::arch::x86_64::*;
use std::mem::transmute;

use linger_taint_engine::helpers::entry;
use linger_taint_engine::ir::{Opcode, TempKind, ValueType};
use proptest::prelude::*;

use crate::builder::Builder;
use crate::interpreter::{LAYOUT, Machine, Program};
use crate::seeded;

type Bytes = [u8; 32];

/// A register's tags and its value.
type Register = (Bytes, Bytes);

fn model(helper: &str, inputs: &[Register], immediate: Option<u64>) -> Bytes {
    let (mut builder, mut machine) = (Builder::new(), Machine::new());
    let mut arguments = vec![Builder::ENV];
    for number in 0..=inputs.len() as u32 {
        let pointer = builder.temp(TempKind::Local, ValueType::I64);
        let offset = builder.constant(ValueType::I64, LAYOUT.vector(number).into());
        builder.op(
            Opcode::Add,
            ValueType::I64,
            &[pointer],
            &[Builder::ENV, offset],
            &[],
        );
        arguments.push(pointer);
    }
    arguments.extend(immediate.map(|value| builder.constant(ValueType::I32, value)));
    builder
        .block
        .helpers
        .push(entry(&format!("{helper}_ymm")).unwrap());
    builder.op(Opcode::Call, ValueType::I32, &[], &arguments, &[0]);

    machine.cpu().tags_mut(LAYOUT.vector(0), 32).fill(0xff);
    for (number, (tags, value)) in (1..).zip(inputs) {
        machine
            .cpu()
            .tags_mut(LAYOUT.vector(number), 32)
            .copy_from_slice(tags);
        machine
            .cpu()
            .bytes_mut(LAYOUT.vector(number), 32)
            .copy_from_slice(value);
    }
    let mut machine = Program::new(&builder.block).run(&machine);
    machine.cpu().tags(LAYOUT.vector(0), 32).try_into().unwrap()
}

#[target_feature(enable = "avx2")]
fn compare_with_host(a: Bytes, b: Bytes, control: Bytes) {
    // SAFETY: both types are 32 bytes with no invalid value.
    let vector = |bytes: Bytes| unsafe { transmute::<Bytes, __m256i>(bytes) };
    let check = |helper: &str, inputs: &[Register], immediate: Option<u64>, expected: __m256i| {
        // SAFETY: as above.
        let expected = unsafe { transmute::<__m256i, Bytes>(expected) };
        assert_eq!(model(helper, inputs, immediate), expected, "{helper}");
    };
    let (x, y, index) = (vector(a), vector(b), vector(control));
    let (a, b, control) = ((a, [0; 32]), (b, [0; 32]), ([0; 32], control));
    let count = |count: u8| {
        (
            [0; 32],
            std::array::from_fn(|i| if i == 0 { count } else { 0 }),
        )
    };
    let (singles, doubles) = (_mm256_castsi256_ps, _mm256_castsi256_pd);
    let (of_singles, of_doubles) = (_mm256_castps_si256, _mm256_castpd_si256);
    let low = _mm256_castsi256_si128(x);

    check("punpcklbw", &[a, b], None, _mm256_unpacklo_epi8(x, y));
    check("punpckhwd", &[a, b], None, _mm256_unpackhi_epi16(x, y));
    check("punpckldq", &[a, b], None, _mm256_unpacklo_epi32(x, y));
    check("punpckhqdq", &[a, b], None, _mm256_unpackhi_epi64(x, y));
    check("pshufb", &[a, control], None, _mm256_shuffle_epi8(x, index));
    check("pshufd", &[a], Some(0x8d), _mm256_shuffle_epi32::<0x8d>(x));
    check(
        "pshuflw",
        &[a],
        Some(0x8d),
        _mm256_shufflelo_epi16::<0x8d>(x),
    );
    check(
        "pshufhw",
        &[a],
        Some(0x8d),
        _mm256_shufflehi_epi16::<0x8d>(x),
    );
    check("palignr", &[a, b], Some(5), _mm256_alignr_epi8::<5>(x, y));
    check("palignr", &[a, b], Some(21), _mm256_alignr_epi8::<21>(x, y));
    check("pslldq", &[a, count(3)], None, _mm256_bslli_epi128::<3>(x));
    check(
        "psrldq",
        &[a, count(11)],
        None,
        _mm256_bsrli_epi128::<11>(x),
    );
    check("psllq", &[a, count(24)], None, _mm256_slli_epi64::<24>(x));
    check("psrld", &[a, count(16)], None, _mm256_srli_epi32::<16>(x));
    check("pmovzxbw", &[a], None, _mm256_cvtepu8_epi16(low));
    check("pmovzxwq", &[a], None, _mm256_cvtepu16_epi64(low));
    check(
        "pblendw",
        &[a, b],
        Some(0x65),
        _mm256_blend_epi16::<0x65>(x, y),
    );
    check(
        "blendps",
        &[a, b],
        Some(0x65),
        _mm256_blend_epi32::<0x65>(x, y),
    );
    check(
        "pblendvb",
        &[a, b, control],
        None,
        _mm256_blendv_epi8(x, y, index),
    );
    check(
        "vpermd",
        &[control, a],
        None,
        _mm256_permutevar8x32_epi32(x, index),
    );
    check(
        "vpermq",
        &[a],
        Some(0x8d),
        _mm256_permute4x64_epi64::<0x8d>(x),
    );
    check(
        "vpermdq",
        &[a, b],
        Some(0x13),
        _mm256_permute2x128_si256::<0x13>(x, y),
    );
    check(
        "vpermdq",
        &[a, b],
        Some(0x82),
        _mm256_permute2x128_si256::<0x82>(x, y),
    );
    check(
        "vpermilps",
        &[a, control],
        None,
        of_singles(_mm256_permutevar_ps(singles(x), index)),
    );
    check(
        "vpermilpd",
        &[a, control],
        None,
        of_doubles(_mm256_permutevar_pd(doubles(x), index)),
    );
    check(
        "vpermilpd_imm",
        &[a],
        Some(9),
        of_doubles(_mm256_permute_pd::<9>(doubles(x))),
    );
    check(
        "pmovshdup",
        &[a],
        None,
        of_singles(_mm256_movehdup_ps(singles(x))),
    );
    check(
        "pmovdldup",
        &[a],
        None,
        of_doubles(_mm256_movedup_pd(doubles(x))),
    );
    let shuffled = _mm256_shuffle_ps::<0x8d>(singles(x), singles(y));
    check("shufps", &[a, b], Some(0x8d), of_singles(shuffled));
    check(
        "shufpd",
        &[a, b],
        Some(6),
        of_doubles(_mm256_shuffle_pd::<6>(doubles(x), doubles(y))),
    );
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_shuffle_moves_tags_as_it_moves_bytes(a: Bytes, b: Bytes, control: Bytes) {
        assert!(is_x86_feature_detected!("avx2"), "linger needs a host with AVX2");
        // SAFETY: the host was just found to have the required instructions.
        unsafe { compare_with_host(a, b, control) };
    }
}

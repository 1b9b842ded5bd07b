//! The registers and memory that a case starts from, as bytes. `programs/machine.h` has the same layout.

use std::ops::Range;

use fastrand::Rng;

const GENERAL: [&str; 16] = [
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15",
];
const STACK_POINTER: usize = 32;
const VECTORS: usize = 128;
const FLAGS: usize = 640;
const MXCSR: usize = 648;
const X87_ENVIRONMENT: usize = 660;
const X87_STACK: usize = 688;
pub const MEMORY: usize = 768;
pub const LARGEST: usize = 1792;

/// The address of a state's memory, which the catalogue calls `M`.
pub const WINDOW: u64 = 0x6060_0400;

/// Between them, these make every condition both true and false.
const FLAG_SETTINGS: [u64; 3] = [0x202, 0x2d7, 0xa02];

/// Each place with its name: `rax`, `ymm1`, `st0` (which is also `mm0`) or `mem`.
pub fn places(size: usize) -> impl Iterator<Item = (String, Range<usize>)> {
    let general = (0..16).map(|n| (GENERAL[n].to_owned(), 8 * n, 8));
    let vectors = (0..16).map(|n| (format!("ymm{n}"), VECTORS + 32 * n, 32));
    let x87 = (0..8).map(|n| (format!("st{n}"), X87_STACK + 10 * n, 10));
    (general.chain(vectors).chain(x87))
        .chain([("mem".to_owned(), MEMORY, size - MEMORY)])
        .filter(|(_, start, _)| *start != STACK_POINTER)
        .map(|(name, start, length)| (name, start..start + length))
}

/// A place, or a part of one like `mem[8..16]`.
pub fn range_of(name: &str, size: usize) -> Range<usize> {
    let (place, part) = name.split_once('[').unwrap_or((name, ""));
    let found = places(size).find(|(known, _)| known == place);
    let (_, whole) = found.unwrap_or_else(|| panic!("there is no place called {place}"));
    match part.trim_end_matches(']').split_once("..") {
        Some((start, end)) => {
            let at = |offset: &str| whole.start + offset.parse::<usize>().unwrap();
            at(start)..at(end)
        }
        None => whole,
    }
}

/// Like `rax.3`.
pub fn name_of(byte: usize) -> String {
    match places(LARGEST).find(|(_, range)| range.contains(&byte)) {
        Some((name, range)) => format!("{name}.{}", byte - range.start),
        None => panic!("byte {byte} of a state is in no place"),
    }
}

/// By the catalogue's custom, these hold an instruction's last operand.
fn is_last_operand(place: &str) -> bool {
    ["rcx", "ymm3", "st3", "mem"].contains(&place)
}

/// Eight bytes of the kind of values that `kind` names.
fn word(kind: &str, place: &str, random: &mut Rng) -> u64 {
    match kind {
        "zeros" => 0,
        "ones" => u64::MAX,
        // A carry out of any byte runs to the top.
        "ripple" if is_last_operand(place) => 0,
        "ripple" => u64::MAX,
        "small" if is_last_operand(place) => random.u64(1..16),
        "medium" if is_last_operand(place) => random.u64(17..64),
        "random" | "small" | "medium" => random.u64(..),
        // On the edge of saturating, and NaNs, infinities and denormals.
        "edges" => {
            let mut bytes = [if random.bool() { 0xff } else { 0 }; 8];
            for _ in 0..3 {
                bytes[random.usize(..8)] = [0, 1, 0x7f, 0x80, 0xff][random.usize(..5)];
            }
            u64::from_le_bytes(bytes)
        }
        // Of a like size, whether read as one double or as two singles.
        "floats" => random.u64(..) & 0x803f_ffff_81ff_ffff | 0x4000_0000_4000_0000,
        _ => panic!("there are no values called {kind}"),
    }
}

/// `index` tells a form's cases apart. With `x87`, six normal numbers are on a stack that wraps.
pub fn generate(size: usize, kind: &str, index: usize, x87: bool, random: &mut Rng) -> Vec<u8> {
    let mut state = vec![0; size];
    for (name, range) in places(size) {
        for piece in state[range].chunks_mut(8) {
            piece.copy_from_slice(&word(kind, &name, random).to_le_bytes()[..piece.len()]);
        }
    }
    if x87 {
        for register in state[X87_STACK..MEMORY].chunks_mut(10) {
            let exponent: u16 = match kind {
                "small" => random.u16(0x3ffb..0x3ffe),
                _ => random.u16(0x3fff..0x4006) | u16::from(kind == "edges") << 15,
            };
            register[7] |= 0x80;
            register[8..].copy_from_slice(&exponent.to_le_bytes());
        }
    }
    let (top, empty) = if x87 { (5, 0x03c0) } else { (0, 0) };
    for (at, value) in [
        (STACK_POINTER, WINDOW + 48),
        (FLAGS, FLAG_SETTINGS[index % FLAG_SETTINGS.len()]),
        (MXCSR, 0x1f80),
        (X87_ENVIRONMENT, 0x37f | top << 43),
        (X87_ENVIRONMENT + 8, empty),
    ] {
        state[at..at + 8].copy_from_slice(&value.to_le_bytes());
    }
    state
}

//! Compares ways to zero a block of memory, for several sizes of block.
#![allow(unsafe_code, reason = "the instructions are what is measured")]

use std::arch::asm;
use std::hint::black_box;

use linger_build_cache::Cache;
use linger_support::bench::Result;
use linger_support::bench::ratios::{self, Rounds};
use rustix::time::{ClockId, clock_gettime};

const ROUNDS: usize = 15;
const SIZES: [(&str, usize); 8] = [
    ("64 B", 64),
    ("256 B", 256),
    ("1 KiB", 1 << 10),
    ("4 KiB", 4 << 10),
    ("16 KiB", 16 << 10),
    ("256 KiB", 256 << 10),
    ("4 MiB", 4 << 20),
    ("128 MiB", 128 << 20),
];
const LEAST_BYTES_TIMED: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
#[repr(align(64))]
struct Line([u8; 64]);

type Way = fn(&mut [Line]);

/// Runs the stores until `rdi` reaches the block's end.
macro_rules! store_loop {
    ($step:literal, $($store:literal),+ $(; $after:literal)?) => {
        |block| {
            let range = block.as_mut_ptr_range();
            // SAFETY: the block is one or more aligned lines, and each round stays within one.
            unsafe {
                asm!(
                    "xorps xmm0, xmm0", "2:", $($store,)+ concat!("add rdi, ", $step), "cmp rdi, rsi", "jb 2b",
                    $($after,)? inout("rdi") range.start => _, in("rsi") range.end, out("xmm0") _,
                );
            }
        }
    };
}

const WAYS: [(&str, Way); 5] = [
    ("`memset`", |block| black_box(block).fill(Line([0; 64]))),
    ("`rep stosb`", |block| {
        // SAFETY: it writes exactly the block.
        unsafe {
            asm!("rep stosb", inout("rdi") block.as_mut_ptr() => _, inout("rcx") size_of_val(block) => _, in("al") 0u8);
        }
    }),
    ("Loop of words", store_loop!("8", "mov qword ptr [rdi], 0")),
    (
        "Vector stores",
        store_loop!(
            "64",
            "movups [rdi], xmm0",
            "movups [rdi + 16], xmm0",
            "movups [rdi + 32], xmm0",
            "movups [rdi + 48], xmm0"
        ),
    ),
    (
        "Non-temporal",
        store_loop!("64", "movntps [rdi], xmm0", "movntps [rdi + 16], xmm0", "movntps [rdi + 32], xmm0", "movntps [rdi + 48], xmm0"; "sfence"),
    ),
];

fn cpu_nanoseconds() -> i64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

/// Zeroes one block repeatedly, so that it is in the CPU's cache if it fits, like a block just freed.
fn nanoseconds_per_kib(way: Way, block: &mut [Line]) -> f64 {
    block.fill(Line([1; 64]));
    let (times, start) = (
        LEAST_BYTES_TIMED.div_ceil(size_of_val(block)),
        cpu_nanoseconds(),
    );
    (0..times).for_each(|_| black_box(way)(block));
    let each = (cpu_nanoseconds() - start) as f64 * 1024.0 / (times * size_of_val(block)) as f64;
    assert!(block.iter().all(|line| *line == Line([0; 64])));
    each
}

pub fn measure(_: &Cache) -> Result<()> {
    let mut memory = vec![Line([1; 64]); SIZES[SIZES.len() - 1].1 / size_of::<Line>()];
    let mut rounds = <[Rounds; WAYS.len()]>::default();
    for _ in 0..ROUNDS {
        for ((_, way), rounds) in WAYS.into_iter().zip(&mut rounds) {
            let times = SIZES
                .map(|(_, size)| nanoseconds_per_kib(way, &mut memory[..size / size_of::<Line>()]));
            rounds.push(times.into());
        }
    }
    let columns = Vec::from_iter(WAYS.map(|(name, _)| name).into_iter().zip(&rounds));
    println!(
        "{}\n",
        ratios::table(&SIZES.map(|(name, _)| name), " ns/KiB", &columns)
    );
    Ok(())
}

//! Formats counts, positions and times.

use std::collections::BTreeSet;

use crate::store::Value;

/// Puts a number before a noun, as in "1 row" and "2 rows".
pub fn count(number: u64, noun: &str) -> String {
    match number {
        1 => format!("1 {noun}"),
        _ => format!("{number} {noun}s"),
    }
}

/// Joins consecutive positions into ranges, as in `0-3 7 9-15`.
pub fn ranges(positions: &BTreeSet<u32>) -> String {
    let positions: Vec<_> = positions.iter().copied().collect();
    let spell = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let runs: Vec<_> = positions.chunk_by(|a, b| a + 1 == *b).map(spell).collect();
    runs.join(" ")
}

pub fn number(count: u64) -> Value {
    Value::Integer(count as i64)
}

pub fn instant(ns: u64) -> String {
    format!("{}.{:06} s", ns / 1_000_000_000, ns % 1_000_000_000 / 1000)
}

pub fn duration(ns: u64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    match units.iter().find(|(size, _)| ns as f64 >= *size) {
        Some((size, unit)) => format!("{:.1} {unit}", ns as f64 / size),
        None => format!("{ns} ns"),
    }
}

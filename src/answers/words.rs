//! How the answers spell numbers, times and writers.

use std::collections::BTreeSet;

use linger_queries::Value;

/// As in `0-3 7 9-15`.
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

/// As in `memcpy under parse`.
pub fn author(writer: Option<&str>, caller: Option<&str>) -> String {
    match (writer, caller) {
        (Some(writer), Some(caller)) if writer != caller => format!("{writer} under {caller}"),
        _ => writer.unwrap_or_default().to_owned(),
    }
}

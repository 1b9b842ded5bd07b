//! How the answers spell numbers, times, writers and routes.

use std::collections::{BTreeSet, HashSet};

use crate::{StoredFlow, Value};

const HOLDERS_SHOWN: usize = 16;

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

/// Each holder once, in the order in which the bytes first came to it, but the last one last.
pub fn route(chain: &[&StoredFlow], with_scratch: bool) -> String {
    let is_named = |flow: &&&StoredFlow| with_scratch || !flow.holder.is_scratch();
    let named = chain.iter().filter(is_named).chain(chain.last());
    let mut labels = Vec::from_iter(named.map(|flow| flow.holder.label()));
    labels.dedup();
    if labels.len() > HOLDERS_SHOWN || with_scratch {
        let (last, mut seen) = (labels.pop(), HashSet::new());
        labels.retain(|label| seen.insert(label.clone()));
        labels.extend(last);
        labels.dedup();
    }
    if labels.len() > HOLDERS_SHOWN {
        let middle = HOLDERS_SHOWN / 2..labels.len() - HOLDERS_SHOWN / 2;
        labels.splice(middle, ["…".to_owned()]);
    }
    labels.join(" > ")
}

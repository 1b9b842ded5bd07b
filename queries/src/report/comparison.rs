//! What differs between two runs, in how they were set up and in what they left.

use std::collections::HashMap;

use super::ids::RowIds;
use super::setup::{Differences, Setup};
use crate::error::Result;
use crate::store::{Comparison, Run, Store};

pub struct Pair {
    pub comparison: Comparison,
    pub differences: Differences,
    /// The rows of each change in one run, by the id that the change gives as its example.
    rows: HashMap<i64, RowIds>,
}

impl Pair {
    pub fn read(store: &Store, runs: [&Run; 2], setups: [&Setup; 2], reveal: bool) -> Result<Self> {
        let mut rows = HashMap::<_, RowIds>::new();
        for run in runs {
            for ids in store.rows_by_change(run)? {
                let example = ids.iter().copied().min().unwrap_or_default();
                rows.entry(example).or_default().add(ids);
            }
        }
        Ok(Self {
            comparison: store.compare(runs, reveal)?,
            differences: Differences::between(setups),
            rows,
        })
    }

    pub fn rows_like(&self, example: &Option<i64>) -> Option<&RowIds> {
        self.rows.get(example.as_ref()?)
    }
}

/// Whether both runs have something, and the second has more of it.
pub fn has_grown(&[a, b]: &[u64; 2]) -> bool {
    a > 0 && b > a
}

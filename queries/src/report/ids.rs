//! The rows that a link leads to.

use std::collections::BTreeSet;
use std::fmt;

use crate::wording::count;

/// This is written as the attributes of a link. `href` names one row, for a browser that runs no script,
/// and `data-rows` names them all, as in `3-7 9`.
#[derive(Clone, Default)]
pub struct RowIds(BTreeSet<i64>);

impl RowIds {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn in_words(&self) -> String {
        count(self.0.len() as u64, "row")
    }

    pub fn add(&mut self, ids: impl IntoIterator<Item = i64>) {
        self.0.extend(ids);
    }

    pub fn absorb(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

impl fmt::Display for RowIds {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let ids = Vec::from_iter(self.0.iter().copied());
        let Some(first) = ids.first() else {
            return Ok(());
        };
        let spell = |run: &[i64]| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        };
        let runs = Vec::from_iter(ids.chunk_by(|a, b| a + 1 == *b).map(spell));
        let runs = runs.join(" ");
        write!(formatter, r##"href="#row-{first}" data-rows="{runs}""##)
    }
}

// It holds only numbers.
impl askama::filters::HtmlSafe for RowIds {}

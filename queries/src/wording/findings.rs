//! Says what a finding is.

use super::numbers::{count, ranges};
use crate::findings::{Amount, DERIVED, Description};
use crate::store::{CheckFinding, Standing};

/// The offsets of scattered bytes are only counted if they would take more characters than this.
const OFFSETS_SHOWN: usize = 60;

impl Description {
    /// As in "`pw` as hex in heap (freed) at `exit`". A release has no use for `at`.
    pub fn summary(&self, at: Option<&str>) -> String {
        let whole = match &self.used_as {
            Some(used_as) => format!("{used_as} made from `{}`", self.secret),
            None => format!("`{}`", self.secret),
        };
        let what = match &*self.form {
            "plain" => whole,
            DERIVED => format!("data that depends on {whole}"),
            form => format!("{whole} as {form}"),
        };
        let when = match (&self.release_kind, at) {
            (Some(kind), _) => format!(" when it is given back ({kind})"),
            (None, Some(at)) => format!(" at `{at}`"),
            (None, None) => String::new(),
        };
        format!("{what} in {}{when}", self.holder)
    }
}

impl Amount {
    /// As in "32 bytes, revealing offsets 0-15".
    pub fn words(&self) -> String {
        let (bytes, offsets) = (count(self.bytes, "byte"), ranges(&self.positions));
        match self.positions.len() {
            0 => bytes,
            1 => format!("{bytes}, revealing offset {offsets}"),
            many if offsets.len() > OFFSETS_SHOWN => format!("{bytes}, revealing {many} offsets"),
            _ => format!("{bytes}, revealing offsets {offsets}"),
        }
    }
}

impl CheckFinding {
    /// Gives the finding's size, and says how that exceeds the baseline if it has grown.
    pub fn size(&self) -> String {
        let amount = &self.finding.amount;
        match self
            .accepted_bytes
            .filter(|_| self.standing == Some(Standing::Grown))
        {
            Some(limit) if limit < amount.bytes => format!(
                "{}; the baseline accepts {}",
                amount.words(),
                count(limit, "byte")
            ),
            Some(_) => format!("{}; the baseline accepts other offsets", amount.words()),
            None => amount.words(),
        }
    }
}

//! Values that become known during a play, and are only searched for: those that the guest writes to a
//! log, and the keys of the player's TLS sessions.
//!
//! All the values of one log are joined, and count as one secret. That secret's exposure then tells
//! how many of the values are still in the machine.

use linger_records::Row;
use linger_scenario_format::script::Secret;
use linger_taint_engine::residue::Examiner;
use serde::{Deserialize, Serialize};

/// A row can have several values if they lie side by side.
const MAX_DESCRIBED_VALUES: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Log {
    pub name: String,
    /// The values are in the order in which they were first seen.
    pub values: Vec<LoggedValue>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoggedValue {
    pub label: String,
    pub bytes: Vec<u8>,
    /// This is known only for the keys of the player's sessions.
    pub used_as: Option<String>,
}

impl Log {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            values: Vec::new(),
        }
    }

    /// Joins the values into one secret. Returns `None` until the log has had a value.
    pub fn secret(&self) -> Option<Secret> {
        (!self.values.is_empty()).then(|| Secret::new(self.name.clone(), self.bytes().concat()))
    }

    /// Gives an examiner that finds all the values, and their long pieces, in one pass.
    pub fn examiner(&self) -> Examiner {
        Examiner::watching_each(&self.name, &self.bytes())
    }

    fn bytes(&self) -> Vec<&[u8]> {
        self.values.iter().map(|it| &it.bytes[..]).collect()
    }

    /// Says in each row which of the values it holds.
    pub fn describe<'a>(&self, rows: impl IntoIterator<Item = &'a mut Row>) {
        let ends = self.values.iter().scan(0, |end, value| {
            *end += value.bytes.len() as u32;
            Some(*end)
        });
        let ends = Vec::from_iter(ends);
        let value_at = |&position: &u32| ends.partition_point(|&end| end <= position);
        for row in rows {
            let pieces = row.positions.chunk_by(|a, b| value_at(a) == value_at(b));
            let described = pieces.take(MAX_DESCRIBED_VALUES).map(|piece| {
                let LoggedValue { label, bytes, .. } = &self.values[value_at(&piece[0])];
                match bytes.len() {
                    total if total == piece.len() => label.clone(),
                    total => format!("{} of the {total} bytes of {label}", piece.len()),
                }
            });
            row.assessment.description = Some(Vec::from_iter(described).join(" and "));
        }
    }
}

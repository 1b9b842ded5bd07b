//! Reads a run's checks, their verdicts, and what they found.

use linger_scenario_format::{Check, Expectation, View};
use rusqlite::params;

use super::columns::{named, stored_by_name};
use super::rows::StoredRow;
use super::runs::Run;
use crate::error::Result;
use crate::store::file::Store;
use crate::store::judgement::Verdict;
use crate::store::masks::Masks;

stored_by_name!(Verdict = Verdict::ALL);

/// A row of the view `checks`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckResult {
    pub seq: u32,
    /// The name that the scenario gives the check.
    pub name: Option<String>,
    pub snapshot: String,
    pub view: View,
    pub expectation: Expectation,
    pub condition: Option<String>,
    pub verdict: Verdict,
    pub found_bytes: u64,
    /// The reason for the verdict as it is stored. Show people [`Self::explanation`] instead.
    pub message: String,
}

impl CheckResult {
    /// Whether the check sees only the releases of files' private copies.
    pub fn is_of_file_copies(&self) -> bool {
        (self.condition.as_ref()).is_some_and(|it| it.starts_with(Check::FILE_COPIES))
    }
}

impl Store {
    pub fn checks(&self, run: &Run, masks: &Masks) -> Result<Vec<CheckResult>> {
        let sql = sql!("read/checks");
        self.all(sql, [&run.name], |row| {
            Ok(CheckResult {
                seq: row.get("seq")?,
                name: masks.get(row, "check_name")?,
                snapshot: row.get("snapshot")?,
                view: named(row, "view")?,
                expectation: named(row, "expect")?,
                condition: masks.get(row, "condition")?,
                verdict: named(row, "verdict").unwrap_or(Verdict::Undecided),
                found_bytes: row.get("found_bytes")?,
                message: masks.apply(row.get("message")?),
            })
        })
    }

    /// The rows that a check found, starting with those that expose most of a secret.
    pub fn found_by(
        &self,
        run: &Run,
        check: &CheckResult,
        masks: &Masks,
    ) -> Result<Vec<StoredRow>> {
        let (sql, parameters) = (sql!("read/check_rows"), params![run.name, check.seq]);
        let read = |row: &rusqlite::Row| StoredRow::of(row, masks);
        self.all(sql, parameters, read)
    }

    pub fn faults_found_by(&self, run: &Run, check: &CheckResult) -> Result<Vec<i64>> {
        let (sql, parameters) = (sql!("read/check_faults"), params![run.name, check.seq]);
        self.all(sql, parameters, |it| it.get(0))
    }
}

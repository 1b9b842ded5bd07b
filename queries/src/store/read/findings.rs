//! Reads findings: those of a run, those that its checks count, and how two runs differ in them.

use rusqlite::Row;

use super::change_kind::ChangeKind;
use super::columns::{named, optional_named, positions, stored_by_name};
use super::runs::Run;
use crate::error::Result;
use crate::findings::{Amount, Description};
use crate::store::file::Store;
use crate::store::judgement::Standing;

stored_by_name!(Standing = Standing::ALL);

/// A row of the view `findings`. Secrets are masked in its texts.
#[derive(Clone, Debug)]
pub struct StoredFinding {
    /// The snapshot's name, without any `#NUMBER`. The releases of a whole run have none.
    pub snapshot: Option<String>,
    pub description: Description,
    pub amount: Amount,
    pub source_line: Option<String>,
    /// The finding's largest row, unless it is made of releases.
    pub residue_id: Option<i64>,
    pub release_id: Option<i64>,
    pub flow_id: Option<i64>,
}

/// A row of the view `check_findings`.
#[derive(Clone, Debug)]
pub struct CheckFinding {
    pub seq: u32,
    pub finding: StoredFinding,
    /// This is `None` if the run had no baseline.
    pub standing: Option<Standing>,
    pub accepted_bytes: Option<u64>,
    pub reason: Option<String>,
}

/// A row of the view `finding_changes`.
pub struct FindingChange {
    pub snapshot: Option<String>,
    pub description: Description,
    pub source_line: Option<String>,
    pub change: ChangeKind,
    /// The finding's size in the first run and in the second.
    pub bytes: [u64; 2],
    /// Its largest row or release in each run that has it.
    pub ids: [Option<i64>; 2],
}

fn description(row: &Row) -> rusqlite::Result<Description> {
    Ok(Description {
        identity: row.get("identity")?,
        secret: row.get("secret")?,
        used_as: row.get("used_as")?,
        form: row.get("form")?,
        holder: row.get("holder")?,
        release_kind: row.get("release_kind")?,
        written_by: row.get("written_by")?,
        freed_by: row.get("freed_by")?,
    })
}

fn finding(row: &Row) -> rusqlite::Result<StoredFinding> {
    Ok(StoredFinding {
        snapshot: row.get("snapshot")?,
        description: description(row)?,
        amount: Amount {
            bytes: row.get("bytes")?,
            positions: positions(row)?,
        },
        source_line: row.get("source_line")?,
        residue_id: row.get("residue_id")?,
        release_id: row.get("release_id")?,
        flow_id: row.get("flow_id")?,
    })
}

impl Store {
    /// All the run's findings, whether or not a check counts them.
    pub fn findings(&self, run: &Run) -> Result<Vec<StoredFinding>> {
        self.all(sql!("read/findings"), [&run.name], finding)
    }

    /// The findings of each check in turn. Those that fail it come first, and the worst of them first.
    pub fn check_findings(&self, run: &Run) -> Result<Vec<CheckFinding>> {
        self.all(sql!("read/check_findings"), [&run.name], |row| {
            Ok(CheckFinding {
                seq: row.get("seq")?,
                finding: finding(row)?,
                standing: optional_named(row, "standing")?,
                accepted_bytes: row.get("accepted_bytes")?,
                reason: row.get("reason")?,
            })
        })
    }

    pub fn finding_changes(&self, [a, b]: [&Run; 2]) -> Result<Vec<FindingChange>> {
        self.all(sql!("read/finding_changes"), [&a.name, &b.name], |row| {
            Ok(FindingChange {
                snapshot: row.get("snapshot")?,
                description: description(row)?,
                source_line: row.get("source_line")?,
                change: named(row, "change")?,
                bytes: [row.get("bytes_a")?, row.get("bytes_b")?],
                ids: [row.get("id_a")?, row.get("id_b")?],
            })
        })
    }
}

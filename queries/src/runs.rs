//! What a store says about a run as a whole.

use linger_records::Loss;
use rusqlite::{Connection, OptionalExtension, params};

use crate::error::{Error, Result};
use crate::judge::Verdict;
use crate::masks::Masks;
use crate::store::{Store, collect};
use crate::trace::StoredRow;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub name: String,
    pub scenario: String,
    pub description: String,
    pub kernel: String,
    pub memory_mib: u64,
    pub ended_ns: u64,
    /// Why it has no verdict.
    pub failure: Option<String>,
}

/// A row of the view `checks`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckResult {
    pub seq: u32,
    pub snapshot: String,
    pub view: String,
    pub expect: String,
    pub condition: Option<String>,
    pub verdict: Verdict,
    pub found_bytes: u64,
    pub message: String,
}

/// A row of `residue` that only the search found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UntrackedCopy {
    pub id: i64,
    pub snapshot: String,
    pub secret: String,
    pub place: String,
    pub address: u64,
    pub length: u64,
}

pub(crate) fn find_run(connection: &Connection, name: Option<&str>) -> Result<Option<Run>> {
    let run = connection.query_one(include_str!("../sql/read/run.sql"), [name], |row| {
        Ok(Run {
            name: row.get("name")?,
            scenario: row.get("scenario")?,
            description: row.get("description")?,
            kernel: row.get("kernel")?,
            memory_mib: row.get("memory_mib")?,
            ended_ns: row.get("ended_ns")?,
            failure: row.get("failure")?,
        })
    });
    Ok(run.optional()?)
}

pub(crate) fn snapshot_names(connection: &Connection, run: &str) -> Result<Vec<String>> {
    let sql = include_str!("../sql/read/snapshots.sql");
    Ok(collect(connection, sql, [run], |row| row.get(0))?)
}

/// Each secret that was followed up to the snapshot, and whether it had entered the machine.
pub(crate) fn entered(
    connection: &Connection,
    run: &str,
    snapshot: &str,
) -> Result<Vec<(String, bool)>> {
    let sql = include_str!("../sql/read/entered.sql");
    Ok(collect(connection, sql, [run, snapshot], |row| {
        row.try_into()
    })?)
}

fn verdict(name: &str) -> Verdict {
    let named = Verdict::ALL.into_iter().find(|it| it.name() == name);
    named.unwrap_or(Verdict::Undecided)
}

impl Store {
    /// The run of that name, or else the last.
    pub fn run(&self, name: Option<&str>) -> Result<Run> {
        if let Some(run) = find_run(&self.connection, name)? {
            return Ok(run);
        }
        let sql = include_str!("../sql/read/recent_runs.sql");
        let choices = collect(&self.connection, sql, [], |row| row.get(0))?;
        Err(match name {
            Some(name) if !choices.is_empty() => Error::NotFound {
                kind: "run",
                name: name.to_owned(),
                choices,
            },
            _ => Error::NoRuns,
        })
    }

    /// In the order in which they were taken.
    pub fn snapshot_names(&self, run: &Run) -> Result<Vec<String>> {
        snapshot_names(&self.connection, &run.name)
    }

    /// The snapshot of that name, or else the last; `None` if the run failed before its first.
    pub fn snapshot(&self, run: &Run, name: Option<&str>) -> Result<Option<String>> {
        let mut names = self.snapshot_names(run)?;
        match name {
            None => Ok(names.pop()),
            Some(name) if names.iter().any(|known| known == name) => Ok(Some(name.to_owned())),
            Some(name) => Err(Error::NotFound {
                kind: "snapshot",
                name: name.to_owned(),
                choices: names,
            }),
        }
    }

    pub fn is_yet_to_enter(&self, run: &Run, snapshot: &str, secret: &str) -> Result<bool> {
        Ok(entered(&self.connection, &run.name, snapshot)?.contains(&(secret.to_owned(), false)))
    }

    pub fn checks(&self, run: &Run, masks: &Masks) -> Result<Vec<CheckResult>> {
        let sql = include_str!("../sql/read/checks.sql");
        Ok(collect(&self.connection, sql, [&run.name], |row| {
            Ok(CheckResult {
                seq: row.get("seq")?,
                snapshot: row.get("snapshot")?,
                view: row.get("view")?,
                expect: row.get("expect")?,
                condition: masks.get(row, "condition")?,
                verdict: verdict(&row.get::<_, String>("verdict")?),
                found_bytes: row.get("found_bytes")?,
                message: masks.apply(row.get("message")?),
            })
        })?)
    }

    /// The rows that a check found, those that give most away first.
    pub fn found_by(
        &self,
        run: &Run,
        check: &CheckResult,
        masks: &Masks,
    ) -> Result<Vec<StoredRow>> {
        let sql = include_str!("../sql/read/check_rows.sql");
        let parameters = params![run.name, check.seq];
        Ok(collect(&self.connection, sql, parameters, |row| {
            StoredRow::of(row, masks)
        })?)
    }

    pub fn losses(&self, run: &Run) -> Result<Vec<Loss>> {
        let sql = include_str!("../sql/read/losses.sql");
        Ok(collect(&self.connection, sql, [&run.name], |row| {
            Ok(Loss {
                kind: row.get("kind")?,
                count: row.get("count")?,
            })
        })?)
    }

    /// At any snapshot of the run.
    pub fn untracked_copies(&self, run: &Run) -> Result<Vec<UntrackedCopy>> {
        let sql = include_str!("../sql/read/untracked.sql");
        Ok(collect(&self.connection, sql, [&run.name], |row| {
            Ok(UntrackedCopy {
                id: row.get("id")?,
                snapshot: row.get("snapshot")?,
                secret: row.get("secret")?,
                place: row.get("place")?,
                address: row.get("address")?,
                length: row.get("length")?,
            })
        })?)
    }
}

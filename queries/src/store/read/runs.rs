//! Finds a run and its snapshots, and reads what applies to the run as a whole.

use linger_records::Loss;
use rusqlite::{Connection, OptionalExtension};

use crate::error::{Error, Result};
use crate::store::file::{Store, collect};
use crate::store::masks::Masks;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub name: String,
    pub scenario: String,
    pub description: String,
    pub kernel: String,
    pub memory_mib: u64,
    pub ended_ns: u64,
    /// This is false for a run that an earlier linger stored, which did not look for releases.
    pub records_releases: bool,
    /// Why the run has no verdict, if it has none.
    pub failure: Option<String>,
}

pub(crate) fn find_run(connection: &Connection, name: Option<&str>) -> Result<Option<Run>> {
    let run = connection.query_one(sql!("read/run"), [name], |row| {
        Ok(Run {
            name: row.get("name")?,
            scenario: row.get("scenario")?,
            description: row.get("description")?,
            kernel: row.get("kernel")?,
            memory_mib: row.get("memory_mib")?,
            ended_ns: row.get("ended_ns")?,
            records_releases: row.get("records_releases")?,
            failure: row.get("failure")?,
        })
    });
    Ok(run.optional()?)
}

pub(crate) fn snapshot_names(connection: &Connection, run: &str) -> Result<Vec<String>> {
    let sql = sql!("read/snapshots");
    Ok(collect(connection, sql, [run], |row| row.get(0))?)
}

/// Each tracked secret's name, and whether the secret had entered the machine by this snapshot.
pub(crate) fn entered(
    connection: &Connection,
    run: &str,
    snapshot: &str,
) -> Result<Vec<(String, bool)>> {
    let sql = sql!("read/entered");
    Ok(collect(connection, sql, [run, snapshot], |row| {
        row.try_into()
    })?)
}

/// The name of the watched value that this loss says was never seen, if that is what it says.
pub fn never_seen(loss: &Loss) -> Option<&str> {
    (loss.kind).strip_suffix(" was in no snapshot, as a wrong value would not be")
}

impl Store {
    /// The run with this name, or the latest run if no name is given.
    pub fn run(&self, name: Option<&str>) -> Result<Run> {
        if let Some(run) = self.read(|it| find_run(it, name))? {
            return Ok(run);
        }
        let sql = sql!("read/recent_runs");
        let choices = self.all(sql, [], |row| row.get(0))?;
        Err(match name {
            Some(name) if !choices.is_empty() => Error::NotFound {
                kind: "run",
                name: name.to_owned(),
                choices,
            },
            _ => Error::NoRuns,
        })
    }

    /// Every run, in the order in which they were stored.
    pub fn runs(&self) -> Result<Vec<Run>> {
        let names: Vec<String> = self.all(sql!("read/runs_in_order"), [], |row| row.get(0))?;
        names.iter().map(|name| self.run(Some(name))).collect()
    }

    /// The run's snapshots, in the order in which they were taken.
    pub fn snapshot_names(&self, run: &Run) -> Result<Vec<String>> {
        self.read(|it| snapshot_names(it, &run.name))
    }

    /// The snapshot with this name, or the last one if no name is given. Returns `None` if the run
    /// failed before it took any snapshot.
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
        Ok(self
            .read(|it| entered(it, &run.name, snapshot))?
            .contains(&(secret.to_owned(), false)))
    }

    pub fn losses(&self, run: &Run) -> Result<Vec<Loss>> {
        let sql = sql!("read/losses");
        self.all(sql, [&run.name], |row| {
            Ok(Loss {
                kind: row.get("kind")?,
                count: row.get("count")?,
            })
        })
    }

    /// The masks for the run's secrets, or masks that hide nothing if `reveal` is set.
    pub fn masks(&self, run: &Run, reveal: bool) -> Result<Masks> {
        if reveal {
            return Ok(Masks::default());
        }
        let sql = sql!("read/masks");
        let pairs = self.all(sql, [&run.name], |row| row.try_into())?;
        Ok(Masks(pairs.into_iter().collect()))
    }
}

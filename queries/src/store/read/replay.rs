//! Reads what it takes to play a run again, and the moments in it that a replay can stop at.

use std::collections::BTreeMap;

use super::runs::Run;
use crate::error::{Error, Result};
use crate::store::file::Store;

/// How a run was made. It has neither a secret's value nor anything computed from one.
#[derive(Clone, Debug)]
pub struct Recipe {
    /// The command that made the run, in a form that only the command reads.
    pub invocation: String,
    /// A checksum of each input, by the words that name the input in a message.
    pub fingerprints: BTreeMap<String, String>,
}

#[derive(Clone, Copy)]
pub enum Finding {
    Row(i64),
    Flow(i64),
    Release(i64),
}

/// When a finding came about.
pub struct Moments {
    pub run: String,
    pub secret: String,
    /// This is set for a release.
    pub released_ns: Option<u64>,
    pub overwritten_ns: Option<u64>,
    /// The write of the finding's bytes, if that is known, and then that of each earlier copy.
    pub writes: Vec<Write>,
}

pub struct Write {
    pub flow: i64,
    pub ns: u64,
    pub overwritten_ns: Option<u64>,
    pub device: Option<String>,
    /// The address of the instruction that ran at that time.
    pub pc: Option<u64>,
}

pub struct SnapshotPosition {
    pub name: String,
    pub ns: u64,
    pub instructions: u64,
}

/// What the store knows of a secret's value.
pub struct SecretTraces {
    pub name: String,
    pub length: usize,
    /// For a key that was found by its use, the secret that it was made from.
    pub made_from: Option<String>,
}

impl Store {
    /// Returns `None` for a run that an earlier linger stored.
    pub fn recipe(&self, run: &Run) -> Result<Option<Recipe>> {
        let found = self.all(sql!("read/recipe"), [&run.name], |row| row.try_into())?;
        let parse = |(invocation, fingerprints): (String, String)| {
            Ok(Recipe {
                invocation,
                fingerprints: serde_json::from_str(&fingerprints)?,
            })
        };
        found.into_iter().next().map(parse).transpose()
    }

    pub fn moments_of(&self, finding: Finding) -> Result<Moments> {
        let (sql, id, missing) = match finding {
            Finding::Row(id) => (sql!("read/row_moment"), id, Error::NoRow(id)),
            Finding::Flow(id) => (sql!("read/flow_moment"), id, Error::NoFlow(id)),
            Finding::Release(id) => (sql!("read/release_moment"), id, Error::NoRelease(id)),
        };
        let found = self.all(sql, [id], |row| row.try_into())?.pop();
        let (run, secret, flow, overwritten_ns, released_ns): (_, _, Option<i64>, _, _) =
            found.ok_or(missing)?;
        let writes = self.all(sql!("read/writes"), [flow], |row| {
            let pc: Option<String> = row.get("pc")?;
            Ok(Write {
                flow: row.get("id")?,
                ns: row.get("written_ns")?,
                overwritten_ns: row.get("overwritten_ns")?,
                device: row.get("device")?,
                pc: pc.and_then(|it| u64::from_str_radix(it.trim_start_matches("0x"), 16).ok()),
            })
        })?;
        Ok(Moments {
            run,
            secret,
            released_ns,
            overwritten_ns,
            writes,
        })
    }

    /// Finds the snapshot with this name, or the run's last one.
    pub fn snapshot_position(&self, run: &Run, name: Option<&str>) -> Result<SnapshotPosition> {
        let mut all = self.all(sql!("read/snapshot_positions"), [&run.name], |row| {
            let (name, ns, instructions) = row.try_into()?;
            Ok(SnapshotPosition {
                name,
                ns,
                instructions,
            })
        })?;
        match all
            .iter()
            .rposition(|it| name.is_none_or(|name| it.name == name))
        {
            Some(index) => Ok(all.swap_remove(index)),
            None => Err(Error::NotFound {
                kind: "snapshot",
                name: name.unwrap_or("last").to_owned(),
                choices: all.into_iter().map(|it| it.name).collect(),
            }),
        }
    }

    pub fn secret_traces(&self, run: &Run) -> Result<Vec<SecretTraces>> {
        self.all(sql!("read/secrets"), [&run.name], |row| {
            Ok(SecretTraces {
                name: row.get("name")?,
                length: row.get("length")?,
                made_from: row.get("made_from")?,
            })
        })
    }

    /// Gives the bytes and the tags of some exact copies of a secret, or of parts of it.
    pub fn plain_samples(&self, run: &Run, secret: &str) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        self.all(sql!("read/plain_samples"), [&run.name, secret], |row| {
            row.try_into()
        })
    }
}

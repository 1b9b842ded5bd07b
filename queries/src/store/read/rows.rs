//! Reads single rows of residue.

use std::collections::BTreeSet;

use linger_records::{Form, Place, ProcessStrings, State, TwinFinding};
use rusqlite::Row;

use super::columns::{named, optional_named, positions};
use super::holder::Holder;
use super::runs::Run;
use crate::error::Result;
use crate::store::file::Store;
use crate::store::is_secret_dependent;
use crate::store::masks::Masks;

/// A row of the view `residue`, without its bytes.
#[derive(Clone, Debug)]
pub struct StoredRow {
    pub id: i64,
    pub run: String,
    pub snapshot: String,
    pub secret: String,
    /// If `secret` is a key that was found by its use, the secret that it was made from.
    pub made_from: Option<String>,
    pub holder: Holder,
    pub state: Option<State>,
    pub detail: Option<String>,
    pub process_strings: Option<ProcessStrings>,
    pub agent_pipe: bool,
    pub address: u64,
    pub vaddr: Option<String>,
    pub length: u64,
    pub form: Form,
    pub encoding: Option<String>,
    pub readable: bool,
    pub recoverable: bool,
    pub material: Option<String>,
    pub description: Option<String>,
    pub twins: Option<TwinFinding>,
    pub tracked: bool,
    pub positions: BTreeSet<u32>,
    pub copies: u64,
    pub writer: Option<String>,
    pub caller: Option<String>,
    pub flow_id: Option<i64>,
    /// The flow that is to blame, which is the original if `flow_id` is a relocation.
    pub writer_flow_id: Option<i64>,
}

/// A copy that taint tracking missed, and that the search for the secret's value found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UntrackedCopy {
    pub id: i64,
    pub snapshot: String,
    pub secret: String,
    pub place: Place,
    pub address: u64,
    pub length: u64,
}

impl StoredRow {
    pub(crate) fn of(row: &Row, masks: &Masks) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            snapshot: row.get("snapshot")?,
            secret: row.get("secret")?,
            run: row.get("run")?,
            made_from: row.get("made_from")?,
            holder: Holder::of(row, "place", masks)?,
            state: optional_named(row, "state")?,
            detail: masks.get(row, "detail")?,
            process_strings: optional_named(row, "process_strings")?,
            agent_pipe: row.get("agent_pipe")?,
            address: row.get("address")?,
            vaddr: row.get("vaddr")?,
            length: row.get("length")?,
            form: named(row, "form")?,
            encoding: row.get("encoding")?,
            readable: row.get("readable")?,
            recoverable: row.get("recoverable")?,
            material: row.get("material")?,
            description: masks.get(row, "holds")?,
            twins: optional_named(row, "twins")?,
            tracked: row.get("tracked")?,
            positions: positions(row)?,
            copies: row.get("copies")?,
            writer: masks.get(row, "writer")?,
            caller: masks.get(row, "caller")?,
            flow_id: row.get("flow_id")?,
            writer_flow_id: row.get("writer_flow_id")?,
        })
    }

    /// The secret that the user knows: the row's own, or the one that its key was made from.
    pub fn named_secret(&self) -> &str {
        self.made_from.as_ref().unwrap_or(&self.secret)
    }

    /// Whether the row holds key material, or a key that was found by its use.
    pub fn is_of_key(&self) -> bool {
        self.recoverable && (self.material.is_some() || self.made_from.is_some())
    }

    /// Whether twins show that the row depends on the secret, although it does not give it away.
    pub fn only_differs(&self) -> bool {
        !self.recoverable && is_secret_dependent(self.twins)
    }
}

impl Store {
    pub(crate) fn row(&self, id: i64, masks: &Masks) -> Result<StoredRow> {
        let read = |row: &Row| StoredRow::of(row, masks);
        self.one(sql!("read/row"), [id], read)
    }

    /// The bytes of one row, which are never masked.
    pub fn content(&self, id: i64) -> Result<Vec<u8>> {
        let sql = sql!("read/content");
        self.one(sql, [id], |row| row.get(0))
    }

    /// The copies that tracking missed, in all of the run's snapshots.
    pub fn untracked_copies(&self, run: &Run) -> Result<Vec<UntrackedCopy>> {
        let sql = sql!("read/untracked");
        self.all(sql, [&run.name], |row| {
            Ok(UntrackedCopy {
                id: row.get("id")?,
                snapshot: row.get("snapshot")?,
                secret: row.get("secret")?,
                place: named(row, "place")?,
                address: row.get("address")?,
                length: row.get("length")?,
            })
        })
    }
}

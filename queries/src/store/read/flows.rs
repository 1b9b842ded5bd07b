//! Reads flows: the copies that were made of a secret.

use std::collections::{BTreeMap, BTreeSet};

use linger_records::Medium;
use rusqlite::Row;

use super::columns::positions;
use super::holder::Holder;
use crate::error::Result;
use crate::store::file::Store;
use crate::store::masks::Masks;

/// A row of the view `flows`.
#[derive(Debug)]
pub struct StoredFlow {
    pub id: i64,
    pub parent: Option<i64>,
    pub secret: String,
    pub holder: Holder,
    pub detail: Option<String>,
    pub address: u64,
    pub vaddr: Option<String>,
    pub length: u64,
    pub positions: BTreeSet<u32>,
    /// Whether `positions` leaves out bytes whose offsets in a long secret are not known.
    pub unknown_positions: bool,
    pub mixed: bool,
    pub folded: bool,
    pub relocation: bool,
    pub written_ns: u64,
    pub overwritten_ns: Option<u64>,
    pub device: Option<String>,
    pub writer: Option<String>,
    pub caller: Option<String>,
    pub pc: Option<String>,
    pub instruction: Option<String>,
    pub task: Option<String>,
    pub task_pid: Option<u32>,
    pub in_interrupt: bool,
    /// The call stack as one text. It is not masked, so it is only compared and never printed.
    stack: Option<String>,
}

/// A key that groups similar copies: the same call stack or device wrote them to the same holder.
#[derive(PartialEq, Eq, Hash)]
pub struct Site<'a>(&'a Holder, Option<&'a str>);

impl StoredFlow {
    fn of(row: &Row, masks: &Masks) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            parent: row.get("parent")?,
            secret: row.get("secret")?,
            holder: Holder::of(row, "medium", masks)?,
            detail: masks.get(row, "detail")?,
            address: row.get("address")?,
            vaddr: row.get("vaddr")?,
            length: row.get("length")?,
            positions: positions(row)?,
            unknown_positions: row.get("unknown_positions")?,
            mixed: row.get("mixed")?,
            folded: row.get("folded")?,
            relocation: row.get("relocation")?,
            written_ns: row.get("written_ns")?,
            overwritten_ns: row.get("overwritten_ns")?,
            device: row.get("device")?,
            writer: masks.get(row, "writer")?,
            caller: masks.get(row, "caller")?,
            pc: row.get("pc")?,
            instruction: row.get("instruction")?,
            task: masks.get(row, "task")?,
            task_pid: row.get("task_pid")?,
            in_interrupt: row.get::<_, Option<bool>>("in_interrupt")? == Some(true),
            stack: row.get("stack")?,
        })
    }

    pub fn site(&self) -> Site<'_> {
        let author = self.stack.as_deref().or(self.device.as_deref());
        Site(&self.holder, author)
    }

    /// Whether the copy has an address and a lifetime. A device that only passes bytes on gives neither.
    pub fn is_kept(&self) -> bool {
        !matches!(
            self.holder.place,
            Medium::Keyboard | Medium::Serial | Medium::Agent | Medium::Program
        )
    }
}

impl Store {
    /// The flows that wrote a row's bytes, starting with the latest.
    pub(crate) fn flows_of_row(&self, id: i64) -> Result<Vec<i64>> {
        let sql = sql!("read/row_flows");
        self.all(sql, [id], |row| row.get(0))
    }

    pub fn flows(&self, ids: &[i64], masks: &Masks) -> Result<Vec<StoredFlow>> {
        let sql = sql!("read/flows");
        let ids = [serde_json::to_string(ids)?];
        let read = |row: &Row| StoredFlow::of(row, masks);
        self.all(sql, ids, read)
    }

    /// These flows and all the flows that they were copied from, by `id`.
    pub(crate) fn with_ancestors(
        &self,
        ids: &[i64],
        masks: &Masks,
    ) -> Result<BTreeMap<i64, StoredFlow>> {
        let sql = sql!("read/ancestors");
        let ids = [serde_json::to_string(ids)?];
        let ids = self.all(sql, ids, |row| row.get(0))?;
        let flows = self.flows(&ids, masks)?.into_iter();
        Ok(flows.map(|flow| (flow.id, flow)).collect())
    }
}

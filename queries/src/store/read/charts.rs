//! Reads the figures that the report draws. Each query is bounded or summed, as a run may be large.

use linger_records::{Medium, Owner, Region, State};
use rusqlite::{Row, params};

use super::columns::{named, optional_named, region};
use super::flows::StoredFlow;
use super::holder::Holder;
use super::rows::StoredRow;
use super::runs::Run;
use crate::error::Result;
use crate::store::file::Store;
use crate::store::masks::{Masked, Masks};

/// The first results of a query, and how many results it has in all.
pub struct Top<T> {
    pub items: Vec<T>,
    pub total: usize,
}

pub struct RowWithBytes {
    pub row: StoredRow,
    pub content: Vec<u8>,
    pub tags: Vec<u8>,
    pub fails_a_check: bool,
}

/// The recoverable rows that one caller wrote to one holder.
pub struct LastWrite {
    pub holder: Holder,
    pub caller: Option<String>,
    pub rows: Vec<i64>,
    /// Whether any of the rows is in the last snapshot.
    pub remains: bool,
}

pub struct RamRow {
    pub id: i64,
    pub address: u64,
    pub length: u64,
    pub recoverable: bool,
    pub owner: Option<Owner>,
}

/// The number of whole copies of secrets that one snapshot has in one kind of place.
pub struct WholeCopies {
    pub snapshot: String,
    pub place: Medium,
    pub owner: Option<Owner>,
    pub region: Option<Masked<Region>>,
    pub state: Option<State>,
    pub copies: u64,
}

impl Store {
    /// Each snapshot's name and guest time in nanoseconds, in the order in which they were taken.
    pub(crate) fn snapshot_times(&self, run: &Run) -> Result<Vec<(String, u64)>> {
        let (sql, name) = (sql!("read/snapshot_times"), [&run.name]);
        self.all(sql, name, |row| row.try_into())
    }

    /// Untracked rows come first, then those that fail a check, and then those that expose most of a secret.
    pub(crate) fn worst_rows(
        &self,
        run: &Run,
        limit: u32,
        masks: &Masks,
    ) -> Result<Top<RowWithBytes>> {
        self.top(sql!("read/report_rows"), run, limit, |row| {
            Ok(RowWithBytes {
                row: StoredRow::of(row, masks)?,
                content: row.get("content")?,
                tags: row.get("tags")?,
                fails_a_check: row.get("fails")?,
            })
        })
    }

    /// The rows that tracking missed, and those that give a secret away at this snapshot.
    pub(crate) fn rows_left(&self, run: &Run, at: &str, masks: &Masks) -> Result<Vec<StoredRow>> {
        let (sql, names) = (sql!("read/report_left"), [&run.name, at]);
        self.all(sql, names, |row| StoredRow::of(row, masks))
    }

    /// The ids of the call stacks that wrote one flow and that freed another.
    pub(crate) fn stack_ids(
        &self,
        written: Option<i64>,
        freed: Option<i64>,
    ) -> Result<(Option<i64>, Option<i64>)> {
        let sql = sql!("read/report_stack_ids");
        self.one(sql, [written, freed], |row| row.try_into())
    }

    /// Pairs of a flow and a row that has bytes which the flow wrote.
    pub(crate) fn rows_of_flows(&self, ids: &[i64]) -> Result<Vec<(i64, i64)>> {
        let (sql, ids) = (
            sql!("read/report_rows_of_flows"),
            [serde_json::to_string(ids)?],
        );
        self.all(sql, ids, |row| row.try_into())
    }

    pub(crate) fn last_writes(
        &self,
        run: &Run,
        last_snapshot: &str,
        masks: &Masks,
    ) -> Result<Vec<LastWrite>> {
        let (sql, names) = (sql!("read/report_last_writes"), [&run.name, last_snapshot]);
        self.all(sql, names, |row| {
            Ok(LastWrite {
                holder: Holder::of(row, "medium", masks)?,
                caller: masks.get(row, "caller")?,
                rows: ids(row.get("ids")?),
                remains: row.get("remains")?,
            })
        })
    }

    /// The ids of the recoverable rows, grouped as the view `changes` groups them.
    pub(crate) fn rows_by_change(&self, run: &Run) -> Result<Vec<Vec<i64>>> {
        let sql = sql!("read/report_changed_rows");
        self.all(sql, [&run.name], |row| row.get(0).map(ids))
    }

    /// Leaves out the flows that mix several of the secret's bytes.
    pub(crate) fn longest_lived_flows(
        &self,
        run: &Run,
        limit: u32,
        masks: &Masks,
    ) -> Result<Top<StoredFlow>> {
        let ids = self.top(sql!("read/report_flows"), run, limit, |row| row.get("id"))?;
        Ok(Top {
            items: self.flows(&ids.items, masks)?,
            total: ids.total,
        })
    }

    /// The rows that expose most of a secret come last.
    pub(crate) fn ram_rows(&self, run: &Run, snapshot: &str) -> Result<Vec<RamRow>> {
        let (sql, names) = (sql!("read/report_ram"), [&run.name, snapshot]);
        self.all(sql, names, |row| {
            Ok(RamRow {
                id: row.get("id")?,
                address: row.get("address")?,
                length: row.get("length")?,
                recoverable: row.get("recoverable")?,
                owner: optional_named(row, "owner")?,
            })
        })
    }

    pub(crate) fn whole_copies(&self, run: &Run, masks: &Masks) -> Result<Vec<WholeCopies>> {
        let sql = sql!("read/survivors");
        self.all(sql, [&run.name], |row| {
            Ok(WholeCopies {
                snapshot: row.get("snapshot")?,
                place: named(row, "place")?,
                owner: optional_named(row, "owner")?,
                region: region(row, masks)?,
                state: optional_named(row, "state")?,
                copies: row.get("copies")?,
            })
        })
    }

    fn top<T>(
        &self,
        sql: &str,
        run: &Run,
        limit: u32,
        read: impl Fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Top<T>> {
        let mut total = 0;
        let items = self.all(sql, params![run.name, limit], |row| {
            total = row.get("total")?;
            read(row)
        })?;
        Ok(Top { items, total })
    }
}

fn ids(json: String) -> Vec<i64> {
    serde_json::from_str(&json).expect("SQLite has made the array from integers")
}

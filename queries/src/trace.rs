//! How a row of residue came about: its flows, and all that they were copied from.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::types::Type;
use rusqlite::{OptionalExtension, Row};

use crate::error::{Error, Result};
use crate::holder::{Holder, task_name};
use crate::masks::Masks;
use crate::runs::Run;
use crate::store::{Store, collect};

/// What is to be explained.
#[derive(Clone, Copy)]
pub enum Subject {
    Row(i64),
    Flow(i64),
}

/// A row of `residue`, without its bytes.
#[derive(Debug)]
pub struct StoredRow {
    pub id: i64,
    pub snapshot: String,
    pub secret: String,
    pub holder: Holder,
    pub state: Option<String>,
    pub detail: Option<String>,
    pub address: u64,
    pub vaddr: Option<String>,
    pub length: u64,
    pub form: String,
    pub encoding: Option<String>,
    pub readable: bool,
    pub tracked: bool,
    pub positions: BTreeSet<u32>,
    pub writer: Option<String>,
    pub caller: Option<String>,
    pub flow_id: Option<i64>,
}

/// A row of `flows`.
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
    pub mixed: bool,
    pub folded: bool,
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
    /// Its `stack`, which is not masked, and so is only compared.
    stack: Option<String>,
}

/// A row of `frames`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoredFrame {
    pub function: String,
    pub object: String,
    /// `FILE:LINE`.
    pub source_line: Option<String>,
    pub inlined: bool,
}

/// What like copies share: the same calls put them with the same holder.
#[derive(PartialEq, Eq, Hash)]
pub struct Site<'a>(&'a Holder, Option<&'a str>);

pub struct Trace {
    /// `None` if the subject is a flow.
    pub row: Option<StoredRow>,
    /// The flows that wrote the subject's own bytes.
    pub ends: Vec<i64>,
    /// Those and their ancestors, by `id`, so that parents come first.
    pub flows: BTreeMap<i64, StoredFlow>,
}

impl Store {
    pub fn run_of(&self, subject: Subject) -> Result<Run> {
        let (sql, id) = match subject {
            Subject::Row(id) => (include_str!("../sql/read/run_of_row.sql"), id),
            Subject::Flow(id) => (include_str!("../sql/read/run_of_flow.sql"), id),
        };
        let name = self.connection.query_one(sql, [id], |row| row.get(0));
        match (name.optional()?, subject) {
            (Some::<String>(name), _) => self.run(Some(&name)),
            (None, Subject::Row(id)) => Err(Error::NoRow(id)),
            (None, Subject::Flow(id)) => Err(Error::NoFlow(id)),
        }
    }

    pub fn trace(&self, subject: Subject, masks: &Masks) -> Result<Trace> {
        let (row, ends) = match subject {
            Subject::Row(id) => (Some(self.row(id, masks)?), self.flows_of_row(id)?),
            Subject::Flow(id) => (None, vec![id]),
        };
        let flows = self.with_ancestors(&ends, masks)?;
        Ok(Trace { row, ends, flows })
    }

    pub(crate) fn with_ancestors(
        &self,
        ids: &[i64],
        masks: &Masks,
    ) -> Result<BTreeMap<i64, StoredFlow>> {
        let sql = include_str!("../sql/read/ancestors.sql");
        let ids = [serde_json::to_string(ids)?];
        let ids = collect(&self.connection, sql, ids, |row| row.get(0))?;
        let flows = self.flows(&ids, masks)?.into_iter();
        Ok(flows.map(|flow| (flow.id, flow)).collect())
    }

    /// Innermost first; none for a flow that a device wrote.
    pub fn frames(&self, flow_id: i64, masks: &Masks) -> Result<Vec<StoredFrame>> {
        self.frames_by(include_str!("../sql/read/frames.sql"), flow_id, masks)
    }

    /// Those of the call by which a program gave the flow's memory back, if that was seen.
    pub fn freeing_frames(&self, flow_id: i64, masks: &Masks) -> Result<Vec<StoredFrame>> {
        self.frames_by(
            include_str!("../sql/read/freeing_frames.sql"),
            flow_id,
            masks,
        )
    }

    pub(crate) fn frames_by(
        &self,
        sql: &str,
        flow_id: i64,
        masks: &Masks,
    ) -> Result<Vec<StoredFrame>> {
        Ok(collect(&self.connection, sql, [flow_id], |row| {
            let source = masks.get(row, "file")?.zip(row.get("line")?);
            Ok(StoredFrame {
                function: masks.apply(row.get("function")?),
                object: masks.apply(row.get("object")?),
                source_line: source.map(|(file, line): (_, u32)| format!("{file}:{line}")),
                inlined: row.get("inlined")?,
            })
        })?)
    }

    pub(crate) fn row(&self, id: i64, masks: &Masks) -> Result<StoredRow> {
        let sql = include_str!("../sql/read/row.sql");
        let read = |row: &Row| StoredRow::of(row, masks);
        Ok(self.connection.query_one(sql, [id], read)?)
    }

    /// The latest first.
    pub(crate) fn flows_of_row(&self, id: i64) -> Result<Vec<i64>> {
        let sql = include_str!("../sql/read/row_flows.sql");
        Ok(collect(&self.connection, sql, [id], |row| row.get(0))?)
    }

    pub fn flows(&self, ids: &[i64], masks: &Masks) -> Result<Vec<StoredFlow>> {
        let sql = include_str!("../sql/read/flows.sql");
        let ids = [serde_json::to_string(ids)?];
        let read = |row: &Row| StoredFlow::of(row, masks);
        Ok(collect(&self.connection, sql, ids, read)?)
    }
}

impl Trace {
    /// From the source on, for the end that carries most of the secret, and among equals the
    /// latest. A chain that reaches a device goes before one that is broken.
    pub fn main_chain(&self) -> Vec<&StoredFlow> {
        let sources = self.sources();
        let ends = self.ends.iter().map(|id| &self.flows[id]);
        let end = ends.max_by_key(|flow| {
            let is_whole = sources[&flow.id].device.is_some();
            (is_whole, flow.positions.len(), flow.id)
        });
        chain(&self.flows, end)
    }

    /// The first flow of each flow's chain.
    pub fn sources(&self) -> BTreeMap<i64, &StoredFlow> {
        let mut sources = BTreeMap::new();
        for flow in self.flows.values() {
            let source = flow.parent.map_or(flow, |parent| sources[&parent]);
            sources.insert(flow.id, source);
        }
        sources
    }
}

/// From the source to `end`.
pub(crate) fn chain<'a>(
    flows: &'a BTreeMap<i64, StoredFlow>,
    end: Option<&'a StoredFlow>,
) -> Vec<&'a StoredFlow> {
    let parent = |flow: &&StoredFlow| flow.parent.map(|id| &flows[&id]);
    let mut chain: Vec<_> = std::iter::successors(end, parent).collect();
    chain.reverse();
    chain
}

impl StoredRow {
    pub(crate) fn of(row: &Row, masks: &Masks) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            snapshot: row.get("snapshot")?,
            secret: row.get("secret")?,
            holder: Holder::of(row, "place", masks)?,
            state: row.get("state")?,
            detail: masks.get(row, "detail")?,
            address: row.get("address")?,
            vaddr: row.get("vaddr")?,
            length: row.get("length")?,
            form: row.get("form")?,
            encoding: row.get("encoding")?,
            readable: row.get("readable")?,
            tracked: row.get("tracked")?,
            positions: positions(row)?,
            writer: masks.get(row, "writer")?,
            caller: masks.get(row, "caller")?,
            flow_id: row.get("flow_id")?,
        })
    }
}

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
            mixed: row.get("mixed")?,
            folded: row.get("folded")?,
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

    /// As in `perl[230]`.
    pub fn task_name(&self) -> Option<String> {
        task_name(self.task.as_deref(), self.task_pid)
    }

    /// False for a device that only passes bytes on, where a copy has no lifetime.
    pub fn is_kept(&self) -> bool {
        !matches!(
            &*self.holder.place,
            "keyboard" | "serial" | "agent" | "program"
        )
    }
}

fn positions(row: &Row) -> rusqlite::Result<BTreeSet<u32>> {
    let index = row.as_ref().column_index("positions")?;
    serde_json::from_str(&row.get::<_, String>(index)?)
        .map_err(|cause| rusqlite::Error::FromSqlConversionFailure(index, Type::Text, cause.into()))
}

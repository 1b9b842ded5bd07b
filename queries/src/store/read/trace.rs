//! The history of a row or a flow: the flows that wrote it, and the flows that those were copied from.

use std::collections::BTreeMap;

use super::flows::StoredFlow;
use super::rows::StoredRow;
use super::runs::Run;
use crate::error::{Error, Result};
use crate::store::file::Store;
use crate::store::masks::Masks;

/// The row or flow whose history is wanted.
#[derive(Clone, Copy)]
pub enum Subject {
    Row(i64),
    Flow(i64),
}

pub struct Trace {
    /// The subject's row, or `None` if the subject is a flow.
    pub row: Option<StoredRow>,
    /// The flows that wrote the subject's own bytes.
    pub ends: Vec<i64>,
    /// The flows in `ends` and all their ancestors. They are sorted by `id`, so parents come first.
    pub flows: BTreeMap<i64, StoredFlow>,
}

impl Store {
    pub fn run_of(&self, subject: Subject) -> Result<Run> {
        let (sql, id) = match subject {
            Subject::Row(id) => (sql!("read/run_of_row"), id),
            Subject::Flow(id) => (sql!("read/run_of_flow"), id),
        };
        let name = self.all(sql, [id], |row| row.get(0))?.pop();
        match (name, subject) {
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
}

impl Trace {
    /// The most informative chain of copies, starting at its source. A chain that starts at a device
    /// is preferred, then the chain that carries most of the secret, and then the latest.
    pub fn main_chain(&self) -> Vec<&StoredFlow> {
        let sources = self.sources();
        let ends = self.ends.iter().map(|id| &self.flows[id]);
        let end = ends.max_by_key(|flow| {
            let is_whole = sources[&flow.id].device.is_some();
            (is_whole, flow.positions.len(), flow.id)
        });
        chain(&self.flows, end)
    }

    /// Maps each flow's `id` to the first flow of its chain.
    pub fn sources(&self) -> BTreeMap<i64, &StoredFlow> {
        let mut sources = BTreeMap::new();
        for flow in self.flows.values() {
            let source = flow.parent.map_or(flow, |parent| sources[&parent]);
            sources.insert(flow.id, source);
        }
        sources
    }
}

/// The chain of copies that leads to `end`, starting at its source.
pub(crate) fn chain<'a>(
    flows: &'a BTreeMap<i64, StoredFlow>,
    end: Option<&'a StoredFlow>,
) -> Vec<&'a StoredFlow> {
    let parent = |flow: &&StoredFlow| flow.parent.map(|id| &flows[&id]);
    let mut chain: Vec<_> = std::iter::successors(end, parent).collect();
    chain.reverse();
    chain
}

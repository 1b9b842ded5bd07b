//! The JSON and CSV output of `why`, which has one record for every flow that led to the subject.

use std::collections::{HashMap, HashSet};

use linger_queries::{ResultSet, StoredFlow, StoredFrame, Value};

use super::Explanation;
use crate::answers::releases;
use crate::failure::Result;
use linger_queries::wording::{number, ranges};

const COLUMNS: &[&str] = &[
    "hop",
    "id",
    "parent",
    "is_end",
    "secret",
    "medium",
    "address",
    "length",
    "positions",
    "mixed",
    "folded",
    "written_ns",
    "overwritten_ns",
    "owner",
    "pid",
    "process",
    "vaddr",
    "path",
    "region",
    "detail",
    "device",
    "writer",
    "caller",
    "source_line",
    "stack",
    "pc",
    "instruction",
    "task_pid",
    "task",
    "in_interrupt",
    "relocation",
    "unknown_positions",
    "material",
    "holds",
    "made_from",
    "caller_line",
];

impl Explanation<'_> {
    pub(super) fn records(&self) -> Result<ResultSet> {
        let chain = self.trace.main_chain();
        let hops: HashMap<_, _> = chain.iter().map(|flow| flow.id).zip(1..).collect();
        let ends: HashSet<_> = self.trace.ends.iter().collect();
        let record = |flow: &StoredFlow| {
            self.record(flow, hops.get(&flow.id).copied(), ends.contains(&flow.id))
        };
        let rows = self.trace.flows.values().map(record);
        Ok(ResultSet::new(COLUMNS, rows.collect::<Result<_>>()?))
    }

    pub(super) fn release_records(&self) -> Result<ResultSet> {
        let all = (self.store).releases_of_flows(&self.trace.ends, &self.masks)?;
        Ok(releases::records(
            &[],
            all.iter().map(|it| (it, Vec::new())),
        ))
    }

    fn record(&self, flow: &StoredFlow, hop: Option<i64>, is_end: bool) -> Result<Vec<Value>> {
        let frames = self.store.frames(flow.id, &self.masks)?;
        let functions = Vec::from_iter(frames.iter().map(|frame| &*frame.function));
        let (holder, row) = (flow.holder.clone(), self.trace.row.as_ref());
        Ok(vec![
            hop.into(),
            flow.id.into(),
            flow.parent.into(),
            is_end.into(),
            flow.secret.clone().into(),
            holder.place.name().to_owned().into(),
            number(flow.address),
            number(flow.length),
            ranges(&flow.positions).into(),
            flow.mixed.into(),
            flow.folded.into(),
            number(flow.written_ns),
            flow.overwritten_ns.map_or(Value::Null, number),
            holder.owner.map(|it| it.name().to_owned()).into(),
            holder.pid.into(),
            holder.process.into(),
            flow.vaddr.clone().into(),
            holder.path.into(),
            holder.region.map(|it| it.to_string()).into(),
            flow.detail.clone().into(),
            flow.device.clone().into(),
            flow.writer.clone().into(),
            flow.caller.clone().into(),
            frames
                .first()
                .and_then(|frame| frame.source_line.clone())
                .into(),
            (!frames.is_empty()).then(|| functions.join(" < ")).into(),
            flow.pc.clone().into(),
            flow.instruction.clone().into(),
            flow.task_pid.into(),
            flow.task.clone().into(),
            flow.in_interrupt.into(),
            flow.relocation.into(),
            flow.unknown_positions.into(),
            row.filter(|_| is_end)
                .and_then(|it| it.material.clone())
                .into(),
            row.filter(|_| is_end)
                .and_then(|it| it.description.clone())
                .into(),
            row.and_then(|it| it.made_from.clone()).into(),
            StoredFrame::line_of(&frames, flow.caller.as_deref())
                .map(str::to_owned)
                .into(),
        ])
    }
}

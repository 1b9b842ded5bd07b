//! Stores a run's flows, and each distinct writer and call stack only once.

use std::collections::HashMap;

use linger_records::{Findings, Flow, FlowId, Frame, Owner, Region, StackId, Writer};
use rusqlite::{Connection, params};
use serde_json::{Value, json};

use super::caller::caller_depth;
use crate::error::Result;

/// A flow with more positions than this is stored as ranges.
const MAX_LISTED_POSITIONS: usize = 70;

/// Gives a flow's positions as a JSON array, or as an object that the view `flows` expands into one.
fn positions(flow: &Flow) -> Value {
    let listed = flow.positions.iter().cloned().flatten();
    if !flow.has_unknown_positions && listed.clone().nth(MAX_LISTED_POSITIONS).is_none() {
        return listed.collect();
    }
    let ranges = Vec::from_iter(flow.positions.iter().map(|it| [it.start, it.end]));
    json!({ "ranges": ranges, "incomplete": flow.has_unknown_positions })
}

/// The flows of a run that is being saved.
pub(crate) struct SavedFlows<'a> {
    flows: &'a [Flow],
    first_id: i64,
    first_stack_id: i64,
}

impl<'a> SavedFlows<'a> {
    pub fn insert(connection: &Connection, run_id: i64, findings: &'a Findings) -> Result<Self> {
        let sql = sql!("read/next_ids");
        let (first_id, first_stack_id) = connection.query_one(sql, [], |row| row.try_into())?;
        let flows = &findings.flows;
        let saved = Self {
            flows,
            first_id,
            first_stack_id,
        };
        insert_stacks(connection, first_stack_id, &findings.stacks)?;
        let writer_ids = insert_writers(connection, first_stack_id, flows)?;

        let mut statement = connection.prepare(sql!("write/flow"))?;
        for (((id, flow), writer_id), blame) in
            (first_id..).zip(flows).zip(writer_ids).zip(blame(flows))
        {
            let holder = &flow.holder;
            statement.execute(params![
                id,
                run_id,
                flow.secret,
                flow.parent.map(|parent| saved.id(parent)),
                flow.medium.name(),
                flow.address,
                flow.length,
                positions(flow).to_string(),
                flow.is_mixed,
                flow.is_folded,
                flow.written_ns,
                flow.overwritten_ns,
                writer_id,
                blame.freed_by.map(|it| saved.stack_id(it)),
                holder.owner.map(Owner::name),
                holder.pid,
                holder.process,
                holder.vaddr.map(hex_address),
                holder.path,
                holder.region.as_ref().map(Region::name),
                holder.detail,
                flow.is_relocation,
                blame.original.map(|it| saved.id(it)),
            ])?;
        }
        Ok(saved)
    }

    pub fn all(&self) -> &[Flow] {
        self.flows
    }

    /// The flow's `id` in the store.
    pub fn id(&self, flow: FlowId) -> i64 {
        self.first_id + i64::from(flow)
    }

    pub fn stack_id(&self, stack: StackId) -> i64 {
        self.first_stack_id + i64::from(stack)
    }

    /// When the last of these flows was overwritten, or `None` if one of them never was.
    pub fn overwritten_ns(&self, flows: &[FlowId]) -> Option<u64> {
        flows.iter().try_fold(None, |latest, &flow| {
            let overwritten_ns = self.flows.get(flow as usize)?.overwritten_ns?;
            Some(latest.max(Some(overwritten_ns)))
        })?
    }
}

/// What a flow takes over from the copy that it is a relocation of.
#[derive(Clone, Copy)]
pub(crate) struct Blame {
    /// The nearest ancestor that is not a relocation. This is `None` for any other flow.
    pub original: Option<FlowId>,
    /// The call that freed this copy, or otherwise the one that freed the copy that it was made from.
    pub freed_by: Option<StackId>,
}

/// A parent always comes before its children, so one pass is enough.
pub(crate) fn blame(flows: &[Flow]) -> Vec<Blame> {
    let mut all = Vec::<Blame>::with_capacity(flows.len());
    for flow in flows {
        let parent = flow.parent.filter(|_| flow.is_relocation);
        let inherited = parent.and_then(|parent| all.get(parent as usize).copied());
        all.push(Blame {
            original: inherited.and_then(|it| it.original.or(parent)),
            freed_by: flow.freed_by.or(inherited.and_then(|it| it.freed_by)),
        });
    }
    all
}

/// Kernel addresses overflow SQLite's signed integers. Padded hex holds them and still sorts.
pub(crate) fn hex_address(address: u64) -> String {
    format!("{address:016x}")
}

/// Stores each stack under its `id`, in place of any whose frames have been deleted.
pub(crate) fn insert_stacks(
    connection: &Connection,
    first_id: i64,
    stacks: &[Vec<Frame>],
) -> Result<()> {
    let mut insert_stack = connection.prepare(sql!("write/stack"))?;
    let mut insert_frame = connection.prepare(sql!("write/frame"))?;
    for (id, stack) in (first_id..).zip(stacks) {
        let functions: Vec<_> = stack.iter().map(|frame| &*frame.function).collect();
        let caller = caller_depth(stack);
        let line = |depth: usize| {
            let (file, line) = stack.get(depth)?.source.as_ref()?;
            Some(format!("{file}:{line}"))
        };
        insert_stack.execute(params![
            id,
            functions.first(),
            functions.get(caller),
            line(0),
            line(
                stack
                    .iter()
                    .position(Frame::is_own_script_line)
                    .unwrap_or(caller)
            ),
            functions.join(" < "),
        ])?;
        for (depth, frame) in stack.iter().enumerate() {
            insert_frame.execute(params![
                id,
                depth,
                frame.function,
                frame.object,
                frame.source.as_ref().map(|(file, _)| file),
                frame.source.as_ref().map(|(_, line)| line),
                frame.is_inlined,
                frame.unresolved.map(|it| it.file),
                frame.unresolved.map(|it| it.offset.cast_signed()),
            ])?;
        }
    }
    Ok(())
}

/// Returns the `id` of each flow's writer.
fn insert_writers(
    connection: &Connection,
    first_stack_id: i64,
    flows: &[Flow],
) -> Result<Vec<i64>> {
    let mut statement = connection.prepare(sql!("write/writer"))?;
    let mut known = HashMap::new();
    let mut id_of = |writer| {
        if let Some(&id) = known.get(writer) {
            return Ok(id);
        }
        let (device, code) = match writer {
            Writer::Device(name) => (Some(name), None),
            Writer::Code(code) => (None, Some(code)),
        };
        let id = statement.insert(params![
            device,
            code.map(|code| hex_address(code.pc)),
            code.map(|code| &code.instruction),
            code.map(|code| code.pid),
            code.map(|code| &code.process),
            code.map(|code| code.in_interrupt),
            code.map(|code| first_stack_id + i64::from(code.stack)),
            code.map(|code| code.cpu),
        ])?;
        known.insert(writer, id);
        Ok(id)
    };
    flows
        .iter()
        .map(|flow| &flow.writer)
        .map(&mut id_of)
        .collect()
}

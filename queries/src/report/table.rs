//! The rows of residue, each with its bytes, its call stack and its route.

use std::collections::BTreeMap;

use linger_taint_engine::offset;
use linger_taint_engine::tag::{self, Meaning};

use crate::error::Result;
use crate::store::read::charts::RowWithBytes;
use crate::store::read::trace::chain;
use crate::store::{Masks, Run, Store, StoredFlow, StoredFrame, StoredRow};
use crate::wording::{
    author, duration, instant, key_cure, key_history, route, task_name, twin_finding,
};

const ROWS_SHOWN: u32 = 2000;
const BYTES_SHOWN: usize = 128;
const BYTES_IN_LINE: usize = 16;

pub struct Table {
    pub entries: Vec<Entry>,
    pub left_out: usize,
    /// The flows that wrote the rows, and their ancestors.
    pub flows: BTreeMap<i64, StoredFlow>,
}

pub struct Entry {
    pub row: StoredRow,
    pub author: String,
    pub dump: String,
    pub spelling: String,
    pub state: &'static str,
    pub frames: Vec<StoredFrame>,
    /// The facts that are known about the row, as pairs of a title and a text.
    pub facts: Vec<(&'static str, String)>,
}

impl Table {
    pub fn read(store: &Store, run: &Run, masks: &Masks, reveal: bool) -> Result<Self> {
        let rows = store.worst_rows(run, ROWS_SHOWN, masks)?;
        let ends = Vec::from_iter(rows.items.iter().filter_map(|it| it.row.flow_id));
        let flows = store.with_ancestors(&ends, masks)?;
        let secrets = store.secrets(run, masks)?;
        let is_long = |name: &str| {
            (secrets.iter()).any(|it| it.name == name && offset::is_needed_for(it.length))
        };

        let entry = |RowWithBytes { row, content, tags }| {
            let frames = row.writer_flow_id.map(|id| store.frames(id, masks));
            let frames = frames.transpose()?.unwrap_or_default();
            let mut facts = facts(&row, &frames, &flows);
            let origin = store.key_origin_of(&row, masks)?;
            facts.extend(origin.map(|it| ("Key", key_history(&it))));
            facts.extend(key_cure(&row, &frames).map(|it| ("Cure", it)));
            Ok(Entry {
                author: author(row.writer.as_deref(), row.caller.as_deref()),
                dump: dump(&content, &tags, reveal, is_long(&row.secret)),
                spelling: row.spelling().to_owned(),
                state: row.state.map_or("", |state| state.name()),
                frames,
                facts,
                row,
            })
        };
        Ok(Self {
            left_out: rows.total - rows.items.len(),
            entries: rows.items.into_iter().map(entry).collect::<Result<_>>()?,
            flows,
        })
    }
}

fn facts(
    row: &StoredRow,
    frames: &[StoredFrame],
    flows: &BTreeMap<i64, StoredFlow>,
) -> Vec<(&'static str, String)> {
    let flow = row.flow_id.map(|id| &flows[&id]);
    let blamed = row.writer_flow_id.map(|id| &flows[&id]);
    let life = flow.map(|flow| match flow.overwritten_ns {
        Some(ns) => format!("{} later", duration(ns.saturating_sub(flow.written_ns))),
        None => "never".to_owned(),
    });
    let facts = [
        ("Secret", Some(row.secret.clone())),
        ("Holds", row.description.clone()),
        ("Address", Some(format!("{:#x}", row.address))),
        ("Virtual address", row.vaddr.clone()),
        ("Detail", row.detail.clone()),
        (
            "Line",
            StoredFrame::line_of(frames, row.caller.as_deref()).map(str::to_owned),
        ),
        (
            "Instruction",
            blamed.and_then(|flow| flow.instruction.clone()),
        ),
        (
            "Task",
            blamed.and_then(|flow| task_name(flow.task.as_deref(), flow.task_pid)),
        ),
        ("Twins", row.twins.map(|it| twin_finding(it).to_owned())),
        ("Written", flow.map(|flow| instant(flow.written_ns))),
        ("Overwritten", life),
        ("Route", flow.map(|_| route(&chain(flows, flow), false))),
    ];
    let known = facts
        .into_iter()
        .filter_map(|(name, text)| Some((name, text?)));
    known.collect()
}

/// Makes a hex dump in which each byte has its position in the secret printed beneath it. A tag does
/// not tell a position in a long secret, so there the byte is only marked.
fn dump(content: &[u8], tags: &[u8], reveal: bool, is_long: bool) -> String {
    let shown = ..content.len().min(tags.len()).min(BYTES_SHOWN);
    let lines = (content[shown].chunks(BYTES_IN_LINE)).zip(tags[shown].chunks(BYTES_IN_LINE));
    let lines = lines.enumerate().map(|(number, (bytes, tags))| {
        let hex = bytes.iter().map(|byte| match reveal {
            true => format!("{byte:02x} "),
            false => "·· ".to_owned(),
        });
        let text = bytes.iter().filter(|_| reveal).map(|&byte| match byte {
            b' '..=b'~' => byte.into(),
            _ => '.',
        });
        let positions = tags.iter().map(|&tag| match tag::meaning(tag) {
            Meaning::Position(_) if is_long => " + ".to_owned(),
            Meaning::Position(position) => format!("{position:2} "),
            Meaning::Mixed => " * ".to_owned(),
            Meaning::Clean => "   ".to_owned(),
        });
        format!(
            "{:04x}  {:48} {}\n tag  {}\n",
            number * BYTES_IN_LINE,
            String::from_iter(hex),
            String::from_iter::<Vec<char>>(text.collect()),
            String::from_iter(positions),
        )
    });
    lines.collect()
}

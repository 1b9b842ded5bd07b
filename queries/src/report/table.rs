//! The rows of residue, each with its bytes, its call stack and its route.

use std::collections::BTreeMap;

use linger_taint_engine::offset;
use linger_taint_engine::tag::{self, Meaning};

use super::Report;
use crate::error::Result;
use crate::store::read::charts::RowWithBytes;
use crate::store::read::trace::chain;
use crate::store::{Masks, Run, Store, StoredFlow, StoredFrame, StoredRow};
use crate::wording::{
    author, duration, instant, key_cure, key_history, route, stack_down_to_program, task_name,
    twin_finding,
};

/// How many rows of a run are listed, and how many of those have their bytes and call stacks. The runs of
/// a larger suite share what three runs would get, down to a twentieth of these.
const ROWS_LISTED: usize = 20_000;
const ROWS_IN_FULL: usize = 2000;
const BYTES_SHOWN: usize = 128;
const BYTES_IN_LINE: usize = 16;

pub struct Table {
    pub entries: Vec<Entry>,
    pub left_out: usize,
    /// The flows that wrote the rows that are shown in full, and their ancestors.
    pub flows: BTreeMap<i64, StoredFlow>,
}

pub struct Entry {
    pub row: StoredRow,
    pub fails_a_check: bool,
    pub author: String,
    pub spelling: String,
    pub state: &'static str,
    pub inside: Option<Inside>,
}

/// What a row shows when it is opened.
pub struct Inside {
    pub dump: String,
    pub frames: Vec<StoredFrame>,
    /// The call stack in one line, for print.
    pub stack: String,
    /// The facts that are known about the row, as pairs of a title and a text.
    pub facts: Vec<(&'static str, String)>,
}

impl Table {
    pub fn read(store: &Store, run: &Run, masks: &Masks, report: &Report) -> Result<Self> {
        let share = |rows: usize| (3 * rows / report.runs.len()).clamp(rows / 20, rows);
        let rows = store.worst_rows(run, share(ROWS_LISTED) as u32, masks)?;
        let in_full = rows.items.iter().take(share(ROWS_IN_FULL));
        let ends = Vec::from_iter(in_full.filter_map(|it| it.row.flow_id));
        let flows = store.with_ancestors(&ends, masks)?;
        let secrets = store.secrets(run, masks)?;
        let is_long = |name: &str| {
            (secrets.iter()).any(|it| it.name == name && offset::is_needed_for(it.length))
        };

        let inside = |RowWithBytes {
                          row, content, tags, ..
                      }: &RowWithBytes|
         -> Result<_> {
            let frames = row.writer_flow_id.map(|id| store.frames(id, masks));
            let frames = frames.transpose()?.unwrap_or_default();
            let mut facts = facts(row, &frames, &flows);
            let origin = store.key_origin_of(row, masks)?;
            facts.extend(origin.map(|it| ("Key", key_history(&it))));
            facts.extend(key_cure(row, &frames).map(|it| ("Cure", it)));
            Ok(Inside {
                dump: dump(content, tags, report.reveal, is_long(&row.secret)),
                stack: stack_down_to_program(&frames),
                frames,
                facts,
            })
        };
        let entry = |(index, it): (usize, RowWithBytes)| {
            Ok(Entry {
                inside: (index < share(ROWS_IN_FULL))
                    .then(|| inside(&it))
                    .transpose()?,
                fails_a_check: it.fails_a_check,
                author: author(it.row.writer.as_deref(), it.row.caller.as_deref()),
                spelling: it.row.spelling().to_owned(),
                state: it.row.state.map_or("", |state| state.name()),
                row: it.row,
            })
        };
        let left_out = rows.total - rows.items.len();
        let entries = rows.items.into_iter().enumerate().map(entry);
        Ok(Self {
            left_out,
            entries: entries.collect::<Result<_>>()?,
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

//! The rows of residue, each with its bytes, its call stack and its route.

use std::collections::BTreeMap;

use linger_taint_engine::tag::{self, Meaning};
use rusqlite::params;

use crate::error::Result;
use crate::masks::Masks;
use crate::runs::Run;
use crate::store::{Store, collect};
use crate::trace::{StoredFlow, StoredFrame, StoredRow, chain};
use crate::words::{author, duration, instant, route};

const ROWS_SHOWN: u32 = 2000;
const BYTES_SHOWN: usize = 128;
const BYTES_IN_LINE: usize = 16;

pub struct Table {
    pub entries: Vec<Entry>,
    pub left_out: usize,
    /// Those that wrote the rows, and their ancestors.
    pub flows: BTreeMap<i64, StoredFlow>,
}

pub struct Entry {
    pub row: StoredRow,
    pub author: String,
    pub dump: String,
    pub frames: Vec<StoredFrame>,
    /// Each with its name. None is empty.
    pub facts: Vec<(&'static str, String)>,
}

impl Table {
    pub fn read(store: &Store, run: &Run, masks: &Masks, reveal: bool) -> Result<Self> {
        let (sql, mut all_rows) = (include_str!("../../sql/read/report_rows.sql"), 0);
        let rows = collect(
            &store.connection,
            sql,
            params![run.name, ROWS_SHOWN],
            |row| {
                all_rows = row.get("all_rows")?;
                let (content, tags): (Vec<u8>, Vec<u8>) = (row.get("content")?, row.get("tags")?);
                Ok((StoredRow::of(row, masks)?, dump(&content, &tags, reveal)))
            },
        )?;
        let ends = Vec::from_iter(rows.iter().filter_map(|(row, _)| row.flow_id));
        let flows = store.with_ancestors(&ends, masks)?;

        let entry = |(row, dump): (StoredRow, String)| {
            let frames = row.flow_id.map(|id| store.frames(id, masks));
            Ok(Entry {
                author: author(row.writer.as_deref(), row.caller.as_deref()),
                dump,
                frames: frames.transpose()?.unwrap_or_default(),
                facts: facts(&row, &flows),
                row,
            })
        };
        Ok(Self {
            left_out: all_rows - rows.len(),
            entries: rows.into_iter().map(entry).collect::<Result<_>>()?,
            flows,
        })
    }
}

fn facts(row: &StoredRow, flows: &BTreeMap<i64, StoredFlow>) -> Vec<(&'static str, String)> {
    let flow = row.flow_id.map(|id| &flows[&id]);
    let life = flow.map(|flow| match flow.overwritten_ns {
        Some(ns) => format!("{} later", duration(ns.saturating_sub(flow.written_ns))),
        None => "never".to_owned(),
    });
    let facts = [
        ("Secret", Some(row.secret.clone())),
        ("Address", Some(format!("{:#x}", row.address))),
        ("Virtual address", row.vaddr.clone()),
        ("Detail", row.detail.clone()),
        (
            "Instruction",
            flow.and_then(|flow| flow.instruction.clone()),
        ),
        ("Task", flow.and_then(StoredFlow::task_name)),
        ("Written", flow.map(|flow| instant(flow.written_ns))),
        ("Overwritten", life),
        ("Route", flow.map(|_| route(&chain(flows, flow), false))),
    ];
    let known = facts
        .into_iter()
        .filter_map(|(name, text)| Some((name, text?)));
    known.collect()
}

/// Lines of bytes, each over the position in the secret that its tag names.
fn dump(content: &[u8], tags: &[u8], reveal: bool) -> String {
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

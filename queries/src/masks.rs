//! Hides secrets in names, as a process or a file may be named after one.
//!
//! The store does not know a secret's value, so the masked names are made as a run is saved.

use std::collections::{BTreeSet, HashMap};

use linger_records::{Fault, Holder, Writer};
use linger_scenario_format::{Check, mask_bytes};
use rusqlite::{Connection, params};

use crate::error::Result;
use crate::judge::Judgement;
use crate::runs::Run;
use crate::save::NewRun;
use crate::store::{Store, collect};

/// The default one hides nothing.
#[derive(Default)]
pub struct Masks(HashMap<String, String>);

impl Masks {
    pub fn apply(&self, text: String) -> String {
        self.0.get(&text).cloned().unwrap_or(text)
    }

    /// Reads a column that may be NULL.
    pub(crate) fn get(
        &self,
        row: &rusqlite::Row,
        column: &str,
    ) -> rusqlite::Result<Option<String>> {
        let text: Option<String> = row.get(column)?;
        Ok(text.map(|text| self.apply(text)))
    }
}

impl Store {
    pub fn masks(&self, run: &Run, reveal: bool) -> Result<Masks> {
        if reveal {
            return Ok(Masks::default());
        }
        let sql = include_str!("../sql/read/masks.sql");
        let pairs = collect(&self.connection, sql, [&run.name], |row| row.try_into())?;
        Ok(Masks(pairs.into_iter().collect()))
    }
}

pub(crate) fn insert_masks(
    connection: &Connection,
    run_id: i64,
    run: &NewRun,
    judgements: &[Judgement],
) -> Result<()> {
    let mut texts = texts(run);
    let scopes = Vec::from_iter(run.scenario.checks.iter().filter_map(Check::scope));
    texts.extend(scopes.iter().map(String::as_str));
    // They quote the allowances.
    texts.extend(judgements.iter().map(|judgement| &*judgement.message));
    let texts = Vec::from_iter(texts);
    // All at once, since spelling a long secret is what takes time.
    let masked = mask_bytes(texts.join("\0").as_bytes(), &run.scenario.script.secrets);
    let mut statement = connection.prepare(include_str!("../sql/write/mask.sql"))?;
    let mut start = 0;
    for text in texts {
        let masked = &masked[start..start + text.len()];
        if masked != text.as_bytes() {
            statement.execute(params![run_id, text, String::from_utf8_lossy(masked)])?;
        }
        start += text.len() + 1;
    }
    Ok(())
}

/// All that the guest or the scenario chose, and that an answer may show.
fn texts<'a>(run: &'a NewRun) -> BTreeSet<&'a str> {
    let names = |holder: &'a Holder| {
        [
            holder.process.as_deref(),
            holder.path.as_deref(),
            holder.region.as_ref().map(|it| it.name()),
            holder.detail.as_deref(),
        ]
    };
    let (findings, mut texts) = (run.findings, BTreeSet::new());
    for row in findings.snapshots.iter().flat_map(|at| &at.rows) {
        texts.extend(names(&row.holder).into_iter().flatten());
    }
    for flow in &findings.flows {
        texts.extend(names(&flow.holder).into_iter().flatten());
        if let Writer::Code(code) = &flow.writer {
            texts.extend(code.process.as_deref());
        }
    }
    for Fault { report, code, .. } in &findings.faults {
        texts.extend(code.process.as_deref());
        for site in report.freed.iter().chain([&report.allocated]) {
            texts.extend([&*site.module, &*site.function]);
        }
    }
    for frame in findings.stacks.iter().flatten() {
        texts.extend([&*frame.function, &*frame.object]);
        texts.extend(frame.source.iter().map(|(file, _)| &**file));
    }
    let sites = findings.lifetimes.iter().flat_map(|it| &it.sites);
    texts.extend(sites.map(|(name, _)| &**name));
    texts.insert(&run.scenario.description);
    texts
}

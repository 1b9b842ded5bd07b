//! Stores a masked version of each name that spells part of a secret.
//!
//! The store does not keep a secret's value, so the masks must be made while the run is saved.

use std::collections::BTreeSet;

use linger_records::{Fault, Holder, Region, Writer};
use linger_scenario_format::{Check, Masker};
use rusqlite::{Connection, params};

use super::new_run::NewRun;
use crate::error::Result;
use crate::store::judgement::Judgement;
use crate::store::masks::Masks;

/// The masks for all but the texts of the checks' verdicts.
pub fn masks_of_run(run: &NewRun, masker: &Masker) -> Masks {
    masks_of(texts(run), masker)
}

pub fn insert(
    connection: &Connection,
    (run_id, run): (i64, &NewRun),
    judgements: &[Judgement],
    (known, masker): (&Masks, &Masker),
) -> Result<()> {
    let scopes = Vec::from_iter(run.scenario.checks.iter().filter_map(Check::scope));
    let mut texts = BTreeSet::from_iter(scopes.iter().map(String::as_str));
    // A check's message quotes the reasons of its allowances, which the user wrote.
    texts.extend(judgements.iter().map(|judgement| &*judgement.message));
    let more = masks_of(texts, masker);
    let mut statement = connection.prepare(sql!("write/mask"))?;
    for (text, masked) in BTreeSet::from_iter(known.0.iter().chain(&more.0)) {
        statement.execute(params![run_id, text, masked])?;
    }
    Ok(())
}

fn masks_of(texts: BTreeSet<&str>, masker: &Masker) -> Masks {
    let (texts, mut masks) = (Vec::from_iter(texts), Masks::default());
    // The texts are masked in one call, because each call goes through every spelling of the secrets.
    let masked = masker.mask(texts.join("\0").as_bytes());
    let mut start = 0;
    for text in texts {
        let masked = &masked[start..start + text.len()];
        if masked != text.as_bytes() {
            (masks.0).insert(text.to_owned(), String::from_utf8_lossy(masked).into());
        }
        start += text.len() + 1;
    }
    masks
}

/// Every text that comes from the guest or the scenario and that linger may print.
fn texts<'a>(run: &'a NewRun) -> BTreeSet<&'a str> {
    let names = |holder: &'a Holder| {
        [
            holder.process.as_deref(),
            holder.path.as_deref(),
            holder.region.as_ref().map(Region::name),
            holder.detail.as_deref(),
        ]
    };
    let (findings, mut texts) = (run.findings, BTreeSet::new());
    for row in findings.snapshots.iter().flat_map(|at| &at.rows) {
        texts.extend(names(&row.holder).into_iter().flatten());
        texts.extend(row.assessment.description.as_deref());
    }
    for release in &findings.releases {
        texts.extend(release.freed_by.process.as_deref());
        for row in &release.rows {
            texts.extend(names(&row.holder).into_iter().flatten());
            texts.extend(row.assessment.description.as_deref());
        }
    }
    let secrets = run.scenario.script.secrets.iter();
    for origin in secrets.filter_map(|it| it.key_origin.as_ref()) {
        texts.extend([&*origin.used_as, &*origin.first_used_by]);
        texts.extend(origin.born_in.as_deref());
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
    texts.extend(findings.code_files.iter().map(|it| &*it.path));
    let sites = findings.lifetimes.iter().flat_map(|it| &it.sites);
    texts.extend(sites.map(|(name, _)| &**name));
    texts.extend(findings.lifetimes.iter().map(|it| &*it.process));
    texts.extend(run.versions.values().map(String::as_str));
    texts.insert(run.kernel_args);
    texts.extend(findings.binaries.iter().map(|it| &*it.path));
    texts.extend(run.scenario.checks.iter().flat_map(|it| it.name.as_deref()));
    texts.extend(run.baseline.iter().flat_map(|it| it.reasons()));
    texts.insert(&run.scenario.description);
    texts
}

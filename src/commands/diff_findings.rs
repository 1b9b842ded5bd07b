//! `linger diff --by-identity` compares the findings of two runs, and fails if one is new or has grown.

use std::collections::HashSet;

use linger_queries::wording::number;
use linger_queries::{ChangeKind, FindingChange, ResultSet, Store};
use linger_records::ReleaseKind;

use crate::answers;
use crate::arguments::Shared;
use crate::failure::{Failure, Result};
use crate::output::{Format, count, line, note, print, print_rows};

pub fn execute(names: [&str; 2], shared: &Shared) -> Result {
    let store = Store::open(&shared.store)?;
    let runs = [store.run(Some(names[0]))?, store.run(Some(names[1]))?];
    if let Some(old) = runs.iter().find(|it| !it.records_releases) {
        return Err(Failure::no_verdict(format!(
            "no verdict: the run {} has no findings, as an earlier linger stored it; play it again",
            old.name
        )));
    }
    let mut left_out = store.compare(runs.each_ref(), false)?.left_out;
    left_out.retain(|it| !it.snapshot.contains('#'));
    let changes = store.finding_changes(runs.each_ref())?;
    match shared.format {
        Format::Table => print(screen(names, &changes))?,
        format => print_rows(&records(&changes), format)?,
    }
    for what in &left_out {
        note(&format!(
            "Not compared, because only one run has it: {what}"
        ));
    }
    // A run with no verdict may have missed residue, so the comparison proves nothing.
    runs.iter().try_for_each(answers::verdict)?;
    // Which of its stacks the kernel gives back with a stray register on it depends on timing.
    let checked = store.check_findings(&runs[1])?;
    let checked =
        HashSet::<_>::from_iter(checked.iter().map(|it| &it.finding.description.identity));
    let counts = |it: &&FindingChange| {
        let kind = it.description.release_kind.as_deref();
        let is_by_kernel = ReleaseKind::ALL
            .iter()
            .any(|it| Some(it.name()) == kind && it.is_in_kernel());
        !is_by_kernel || checked.contains(&it.description.identity)
    };
    let worse = changes
        .iter()
        .filter(|it| matches!(it.change, ChangeKind::New | ChangeKind::Grown));
    let (worse, uncounted): (Vec<_>, Vec<_>) = worse.partition(counts);
    if !uncounted.is_empty() {
        note(&format!(
            "The exit status leaves out {} in the kernel's releases, which no check looks at.",
            count(uncounted.len() as u64, "new or grown finding")
        ));
    }
    match worse.len() {
        0 => Ok(()),
        worse => Err(Failure::failed(format!(
            "{} has {}",
            names[1],
            count(worse as u64, "new or grown finding")
        ))),
    }
}

fn screen([a, b]: [&str; 2], changes: &[FindingChange]) -> String {
    let with = |kind| changes.iter().filter(|it| it.change == kind).count();
    let mut text = line(format!(
        "Findings from {a} to {b}: {} new, {} grown, {} gone, {} unchanged",
        with(ChangeKind::New),
        with(ChangeKind::Grown),
        with(ChangeKind::Gone),
        with(ChangeKind::Unchanged),
    ));
    for it in changes
        .iter()
        .filter(|it| it.change != ChangeKind::Unchanged)
    {
        let size = format!("{} -> {} bytes", it.bytes[0], it.bytes[1]);
        let paragraph = answers::findings::Paragraph {
            label: it.change.name(),
            description: &it.description,
            at: it.snapshot.as_deref(),
            size,
            source_line: it.source_line.as_deref(),
            example: it.ids[1].or(it.ids[0]),
        };
        text += &paragraph.text("");
    }
    text
}

fn records(changes: &[FindingChange]) -> ResultSet {
    let columns = "snapshot identity secret used_as form holder release_kind written_by freed_by source_line \
         change bytes_a bytes_b id_a id_b";
    let record = |it: &FindingChange| {
        let description = it.description.clone();
        vec![
            it.snapshot.clone().into(),
            description.identity.into(),
            description.secret.into(),
            description.used_as.into(),
            description.form.into(),
            description.holder.into(),
            description.release_kind.into(),
            description.written_by.into(),
            description.freed_by.into(),
            it.source_line.clone().into(),
            it.change.name().to_owned().into(),
            number(it.bytes[0]),
            number(it.bytes[1]),
            it.ids[0].into(),
            it.ids[1].into(),
        ]
    };
    ResultSet::new(
        &Vec::from_iter(columns.split(' ')),
        changes.iter().map(record).collect(),
    )
}

//! `linger diff` compares the residue of two runs, and fails if the second has new recoverable residue.

use linger_queries::wording::number;
use linger_queries::{Change, ReleaseChange, ResultSet, Run, Store};

use crate::answers;
use crate::arguments::Shared;
use crate::failure::{Failure, Result};
use crate::output::{Format, count, fitted_table, line, note, print, print_rows, screen_width};

pub fn execute(names: [&str; 2], reveal: bool, only_releases: bool, shared: &Shared) -> Result {
    let store = Store::open(&shared.store)?;
    let runs = [store.run(Some(names[0]))?, store.run(Some(names[1]))?];
    let comparison = store.compare(runs.each_ref(), reveal)?;
    let releases = comparison.releases.as_deref().unwrap_or_default();
    match shared.format {
        format if only_releases => {
            runs.iter()
                .try_for_each(answers::releases::require_record)?;
            print_rows(&release_records(releases), format)?;
        }
        Format::Table => {
            print(screen(&runs, &comparison.changes) + &answers::releases::changes(releases))?;
        }
        format => print_rows(&records(&comparison.changes), format)?,
    }
    for what in &comparison.left_out {
        note(&format!(
            "Not compared, because only one run has it: {what}"
        ));
    }
    for remark in runs.iter().filter_map(Run::remark_on_releases) {
        note(&remark);
    }
    // A run with no verdict may have missed residue, so the comparison proves nothing.
    runs.iter().try_for_each(answers::verdict)?;
    match comparison
        .changes
        .iter()
        .filter(|it| it.is_new_and_recoverable())
        .count()
    {
        0 => Ok(()),
        new => Err(Failure::failed(format!(
            "{} has {} of recoverable residue that is new or has grown",
            names[1],
            count(new as u64, "kind")
        ))),
    }
}

fn screen([a, b]: &[Run; 2], changes: &[Change]) -> String {
    let mut text = line(format!(
        "From {} (kernel {}) to {} (kernel {})",
        a.name, a.kernel, b.name, b.kernel
    ));
    for group in changes.chunk_by(|x, y| (&x.snapshot, &x.secret) == (&y.snapshot, &y.secret)) {
        let bytes = |is_counted: fn(&Change) -> bool| {
            let side = |side: usize| -> u64 {
                let changes = group.iter().filter(|it| is_counted(it));
                changes.map(|it| it.bytes[side]).sum()
            };
            format!("{} -> {}", side(0), side(1))
        };
        let keys = match group.iter().any(Change::is_of_key) {
            true => format!(" keys and key material {},", bytes(Change::is_of_key)),
            false => String::new(),
        };
        text += "\n";
        text += &line(format!(
            "{} at {}: readable bytes {},{keys} other taint {}",
            group[0].secret,
            group[0].snapshot,
            bytes(|it| it.recoverable && !it.is_of_key()),
            bytes(|it| !it.recoverable),
        ));
        let rows = Vec::from_iter(group.iter().filter(|it| it.recoverable).map(cells));
        if !rows.is_empty() {
            let header = [
                "change", "owner", "region", "caller", "bytes", "id", "holds",
            ];
            text += &fitted_table(header, &rows, screen_width());
        }
    }
    if changes.is_empty() && a.failure.is_none() && b.failure.is_none() {
        text += "Neither run has any residue.\n";
    }
    text
}

fn cells(change: &Change) -> [String; 7] {
    let id = change.ids[1].or(change.ids[0]);
    [
        change.change.name().to_owned(),
        change.owner.map_or("", |it| it.name()).to_owned(),
        change.region.as_ref().map_or("", |it| it.text()).to_owned(),
        change.caller.clone().unwrap_or_default(),
        format!("{} -> {}", change.bytes[0], change.bytes[1]),
        id.map(|id| id.to_string()).unwrap_or_default(),
        change.contents(),
    ]
}

fn records(changes: &[Change]) -> ResultSet {
    let columns = "snapshot secret readable owner region caller change bytes_a bytes_b id_a id_b recoverable \
         material used_as holds";
    let record = |it: &Change| {
        vec![
            it.snapshot.clone().into(),
            it.secret.clone().into(),
            it.readable.into(),
            it.owner.map(|owner| owner.name().to_owned()).into(),
            it.region.as_ref().map(ToString::to_string).into(),
            it.caller.clone().into(),
            it.change.name().to_owned().into(),
            number(it.bytes[0]),
            number(it.bytes[1]),
            it.ids[0].into(),
            it.ids[1].into(),
            it.recoverable.into(),
            it.material.clone().into(),
            it.used_as.clone().into(),
            it.description.clone().into(),
        ]
    };
    let columns = Vec::from_iter(columns.split(' '));
    ResultSet::new(&columns, changes.iter().map(record).collect())
}

fn release_records(changes: &[ReleaseChange]) -> ResultSet {
    let changes = changes.iter().map(|it| {
        let [a, b] = it.counts.map(number);
        (&it.example, vec![it.change.name().to_owned().into(), a, b])
    });
    answers::releases::records(&["change", "times_a", "times_b"], changes)
}

//! Describes a run as a whole: its snapshots, heap lifetimes, checks and losses.

use linger_queries::wording::{self, exposure_lines, lifetimes_table, number};
use linger_queries::{CheckResult, Masks, ResultSet, Run, Store, never_seen};
use linger_records::Loss;

use crate::failure::Result;
use crate::output::{line, screen_width, shorten, table, wrap};

const LOSSES_SHOWN: usize = 5;
const SITES_SHOWN: usize = 5;

/// A table with one line for each snapshot and secret, and one for the keys that were made from it.
pub fn timeline(store: &Store, run: &Run) -> Result<String> {
    let mut lines = Vec::new();
    for snapshot in store.snapshot_names(run)? {
        let summaries = store.summaries(run, Some(&snapshot), None, &Masks::default())?;
        let own = exposure_lines(&summaries).into_iter();
        lines.extend(own.map(|line| (snapshot.clone(), line)));
    }
    let has_material = lines.iter().any(|it| it.1.material_bytes > 0);
    let mut columns = vec!["snapshot", "secret", "exposed", "bytes in readable copies"];
    columns.extend(has_material.then_some("bytes of key material"));
    columns.push("other tainted bytes");
    let rows = lines.into_iter().map(|(snapshot, line)| {
        let mut row = vec![snapshot.into(), line.name.into(), line.exposed.into()];
        row.push(number(line.readable_bytes));
        row.extend(has_material.then(|| number(line.material_bytes)));
        row.push(number(line.other_bytes));
        row
    });
    Ok(table(&ResultSet::new(&columns, rows.collect())))
}

/// The table of heap lifetimes. The text is empty if the run measured none.
pub fn lifetimes(store: &Store, run: &Run, reveal: bool) -> Result<String> {
    let rows = store.lifetimes(run, SITES_SHOWN, &store.masks(run, reveal)?)?;
    Ok(match rows.is_empty() {
        true => String::new(),
        false => format!(
            "\nHeap bytes and their mean lifetimes, in total and for up to {SITES_SHOWN} of the busiest allocation sites:\n{}",
            table(&lifetimes_table(&rows))
        ),
    })
}

/// One line for each check, with its verdict and the reason.
pub fn checks(store: &Store, run: &Run, reveal: bool) -> Result<String> {
    let masks = store.masks(run, reveal)?;
    Ok(store.checks(run, &masks)?.iter().map(check).collect())
}

pub fn check(check: &CheckResult) -> String {
    line(format!(
        "{}: {}: {}",
        check.verdict.name(),
        check.name.clone().unwrap_or_else(|| claim(check)),
        check.explanation()
    ))
}

/// States what a check expects, as in `expect none at exit where in_program`.
fn claim(check: &CheckResult) -> String {
    let subject = check.subject();
    let condition = (check.condition.as_ref()).map(|sql| format!(" where {}", shorten(sql, 60)));
    let (expectation, snapshot) = (check.expectation.name(), &check.snapshot);
    format!(
        "expect {expectation}{subject} at {snapshot}{}",
        condition.unwrap_or_default()
    )
}

/// Explains the most frequent losses, one to a paragraph, and warns of every watched value that was
/// never seen, and of every key and part of the kernel that could not be read. The text is empty if
/// there are no losses.
pub fn losses(losses: &[Loss]) -> String {
    let warnings = losses.iter().filter_map(never_seen).map(|name| {
        let text = format!(
            "a watched value was never seen: {name} was in no snapshot. Either no copy of it was \
             left, or it is the wrong value and a pass proves nothing about it"
        );
        wrap("warning: ", &text, screen_width())
    });
    let (notices, others): (Vec<_>, Vec<_>) =
        (losses.iter()).partition(|loss| loss.kind.starts_with(Loss::ABOUT_A_SECRET));
    let notices = (notices.into_iter()).map(|loss| wrap("warning: ", &loss.kind, screen_width()));
    let warnings = warnings.chain(notices).chain(unreadable_kernel(losses));
    let others = (others.into_iter())
        .filter(|loss| never_seen(loss).is_none() && loss.unreadable_part().is_none());
    let mut sentences = wording::losses(&Vec::from_iter(others.cloned()));
    if sentences.len() > LOSSES_SHOWN {
        sentences.truncate(LOSSES_SHOWN);
        sentences.push("there are more, which the SQL view `losses` lists".into());
    }
    let paragraph = |sentence: &String| wrap("Loss: ", sentence, screen_width());
    sentences.iter().map(paragraph).chain(warnings).collect()
}

fn unreadable_kernel(losses: &[Loss]) -> Option<String> {
    let mut parts = Vec::from_iter(losses.iter().filter_map(Loss::unreadable_part));
    parts.sort();
    let heading = "linger cannot read these parts of the guest's kernel, so what it says of owners or \
                   writers may be wrong, and a check that depends on them has no verdict. Use a kernel \
                   that docs/kernels.md lists, or a newer linger:";
    let lines = parts.iter().map(|(part, evidence)| {
        wrap(
            "  - ",
            &format!("{}: {evidence}", part.name()),
            screen_width(),
        )
    });
    let text = wrap("warning: ", heading, screen_width()) + &String::from_iter(lines);
    (!parts.is_empty()).then_some(text)
}

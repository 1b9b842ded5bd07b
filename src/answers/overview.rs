//! What `run` says of a run as a whole.

use linger_queries::{CheckResult, Masks, ResultSet, Run, Store};
use linger_records::Loss;

use crate::failure::Result;
use crate::output::{line, screen_width, shorten, table, wrap};
use linger_queries::words::number;

const LOSSES_SHOWN: usize = 5;
const SITES_SHOWN: usize = 5;

/// One line for each snapshot and secret.
pub fn timeline(store: &Store, run: &Run) -> Result<String> {
    let mut rows = Vec::new();
    for snapshot in store.snapshot_names(run)? {
        for summary in store.summaries(run, Some(&snapshot), None, &Masks::default())? {
            let exposed = format!("{} of {}", summary.exposed.len(), summary.total_bytes);
            rows.push(vec![
                snapshot.clone().into(),
                summary.secret.into(),
                exposed.into(),
                number(summary.readable_bytes),
                number(summary.other_bytes),
            ]);
        }
    }
    let columns = [
        "snapshot",
        "secret",
        "exposed",
        "readable bytes",
        "other taint",
    ];
    Ok(table(&ResultSet::new(&columns, rows)))
}

/// Nothing, if none were measured.
pub fn lifetimes(store: &Store, run: &Run, reveal: bool) -> Result<String> {
    let rows = store.lifetimes(run, SITES_SHOWN, &store.masks(run, reveal)?)?;
    Ok(match rows.rows.is_empty() {
        true => String::new(),
        false => format!(
            "\nHeap bytes and their mean lives, in all and at up to {SITES_SHOWN} sites that wrote most:\n{}",
            table(&rows)
        ),
    })
}

/// One line for each check.
pub fn checks(store: &Store, run: &Run, reveal: bool) -> Result<String> {
    let masks = store.masks(run, reveal)?;
    Ok(store.checks(run, &masks)?.iter().map(check).collect())
}

pub fn check(check: &CheckResult) -> String {
    line(format!(
        "{}: {}: {}",
        check.verdict.name(),
        claim(check),
        check.message
    ))
}

pub fn claim(check: &CheckResult) -> String {
    let condition = (check.condition.as_ref()).map(|sql| format!(" where {}", shorten(sql, 60)));
    format!(
        "expect {}{} at {}{}",
        check.expect,
        if check.view == "faults" {
            " of faults"
        } else {
            ""
        },
        check.snapshot,
        condition.unwrap_or_default()
    )
}

/// Nothing, if there are none.
pub fn losses(losses: &[Loss]) -> String {
    if losses.is_empty() {
        return String::new();
    }
    let mut parts = Vec::from_iter(losses.iter().take(LOSSES_SHOWN).map(loss));
    if losses.len() > LOSSES_SHOWN {
        parts.push(format!(
            "and {} more in the view `losses`",
            losses.len() - LOSSES_SHOWN
        ));
    }
    wrap("Losses: ", &parts.join(", "), screen_width())
}

pub fn loss(loss: &Loss) -> String {
    format!("{} ({})", loss.kind, loss.count)
}

//! Finds the items that may have escaped a check's `where` only because their holder is not known.
//!
//! `process = 'sshd'` does not select a row whose owner is unknown, yet the row may be sshd's. So
//! the condition is evaluated again with other values in the unknown columns: first with NULL, which
//! SQL reads as "could be anything", and then with each holder that the condition selects elsewhere
//! in the run, since `IS` and `coalesce` turn a NULL into a plain no.

use std::collections::HashSet;

use linger_records::State;
use linger_scenario_format::{Check, Condition, View};
use rusqlite::params_from_iter;

use super::conditions::source;
use super::items::{Item, Unknown};
use super::keys::{AS_NAMED_SECRET, follows_secrets_into_keys};
use super::run::JudgedRun;
use crate::error::Result;
use crate::store::Value;
use crate::store::file::collect;
use crate::store::query::bad_sql;

impl Unknown {
    /// The columns in which NULL or 'unknown' may hide another value.
    fn columns(self) -> &'static [&'static str] {
        match self {
            Self::Owner => &[
                "owner",
                "pid",
                "process",
                "vaddr",
                "path",
                "region",
                "state",
                "detail",
                "process_strings",
            ],
            Self::Process => &["pid", "process", "vaddr", "state"],
            Self::State => &["state"],
        }
    }
}

/// The ids of those `items` that the condition might select if all were known about them. `matched`
/// has the ids that it does select, in the whole run.
pub fn might_match(
    run: &JudgedRun,
    (check, condition): (&Check, &Condition),
    matched: &HashSet<i64>,
    items: &[Item],
) -> Result<HashSet<i64>> {
    let question = (check.view, condition);
    let mut found = might_match_as(run, question, "secret", matched, items)?;
    if follows_secrets_into_keys(check, run) {
        found.extend(might_match_as(
            run,
            question,
            AS_NAMED_SECRET,
            matched,
            items,
        )?);
    }
    Ok(found)
}

/// `secret` is the expression for the column of that name.
fn might_match_as(
    run: &JudgedRun,
    (view, condition): (View, &Condition),
    secret: &str,
    matched: &HashSet<i64>,
    items: &[Item],
) -> Result<HashSet<i64>> {
    let mut found = HashSet::new();
    for unknown in [Unknown::Owner, Unknown::Process, Unknown::State] {
        let items = items.iter().filter(|it| it.unknown == Some(unknown));
        let ids = Vec::from_iter(items.map(|it| it.id));
        if ids.is_empty() {
            continue;
        }
        let (ids, columns) = (serde_json::to_string(&ids)?, unknown.columns());
        let sql = sql!("read/matching_if_known")
            .replace("{view}", source(view))
            .replace("{name}", view.name())
            .replace("{columns}", &with_stand_ins(run, view, secret, columns)?);
        // Beside an unknown state, other columns may be NULL because they do not apply. A NULL result
        // then proves nothing.
        let outcome = if unknown == Unknown::State {
            "TRUE"
        } else {
            "NOT FALSE"
        };
        let nulls = (vec![Value::Null; columns.len()], outcome);
        let holders = match unknown {
            // There are few states, so each is tried, even if the condition selects no other row.
            Unknown::State => Vec::from_iter(
                State::ALL
                    .iter()
                    .map(|it| vec![it.name().to_owned().into()]),
            ),
            _ => holders_of(run, view, columns, matched)?,
        };
        let holders = holders.into_iter();
        for (values, outcome) in holders.map(|it| (it, "TRUE")).chain([nulls]) {
            let sql = sql.replace("{outcome}", outcome);
            let sql = sql.replace("{condition}", &condition.sql);
            let parameters = params_from_iter([ids.clone().into()].into_iter().chain(values));
            let results: Vec<(i64, bool)> =
                collect(&run.connection, &sql, parameters, |row| row.try_into())
                    .map_err(bad_sql)?;
            found.extend(results.into_iter().filter(|it| it.1).map(|it| it.0));
        }
    }
    Ok(found)
}

/// Lists the view's columns for a SELECT, in which the parameters from `?2` on stand in for what is
/// missing from `unknown`.
fn with_stand_ins(run: &JudgedRun, view: View, secret: &str, unknown: &[&str]) -> Result<String> {
    run.columns(view, |column| {
        match unknown.iter().position(|&it| it == column) {
            Some(at) => Some(format!(
                "coalesce(nullif({column}, 'unknown'), ?{}) AS {column}",
                at + 2
            )),
            None => (column == "secret").then(|| secret.to_owned()),
        }
    })
}

fn holders_of(
    run: &JudgedRun,
    view: View,
    columns: &[&str],
    ids: &HashSet<i64>,
) -> Result<Vec<Vec<Value>>> {
    let sql = sql!("read/holders_of")
        .replace("{view}", source(view))
        .replace("{columns}", &columns.join(", "));
    let ids = [serde_json::to_string(ids)?];
    let read = |row: &rusqlite::Row| (0..columns.len()).map(|at| row.get(at)).collect();
    Ok(collect(&run.connection, &sql, ids, read)?)
}

//! Decides how a check treats key material, and the keys that were found by their use.
//!
//! Nobody has named those keys, so a condition about a secret also covers the keys that were made from
//! it. A check with `forms` is about tainted bytes alone, and sees a key only as `derived` rows of
//! that secret.

use std::collections::HashSet;

use linger_scenario_format::{Check, Condition, Expectation, View};

use super::conditions::{select_ids, source};
use super::run::JudgedRun;
use crate::error::Result;
use crate::store::file::collect;
use crate::store::read::runs::entered;

/// Stands in for the column `secret`, and gives a key the name of the secret that it was made from.
pub const AS_NAMED_SECRET: &str = "coalesce(made_from, secret) AS secret";

pub fn counts_only_forms(check: &Check) -> bool {
    check.forms.is_some() && !check.is_strict
}

/// Whether the check's conditions also select a key by the name of the secret that it was made from.
/// A check that expects some is left as it is written, so that a key cannot pass for the secret.
pub fn follows_secrets_into_keys(check: &Check, run: &JudgedRun) -> bool {
    let mut secrets = run.source.scenario.script.secrets.iter();
    check.expect == Expectation::None && secrets.any(|it| it.key_origin.is_some())
}

/// The ids of the items, in the whole run, that one of the check's conditions selects.
pub fn matching(
    check: &Check,
    run: &JudgedRun,
    view: View,
    condition: &Condition,
) -> Result<HashSet<i64>> {
    let mut ids = run.matching(view, condition)?;
    if follows_secrets_into_keys(check, run) {
        let columns = run.columns(view, |it| (it == "secret").then(|| AS_NAMED_SECRET.into()))?;
        let sql = sql!("read/matching_keys")
            .replace("{view}", source(view))
            .replace("{name}", view.name())
            .replace("{columns}", &columns);
        ids.extend(select_ids(
            &run.connection,
            &run.name,
            &sql,
            &condition.sql,
        )?);
    }
    Ok(ids)
}

/// Whether the condition selects the keys of the player's TLS sessions wherever they may be. Those are
/// known to be right, so it is no sign of a mistake if the run has no row of them.
pub fn selects_session_keys(check: &Check, run: &JudgedRun, condition: &Condition) -> Result<bool> {
    let script = &run.source.scenario.script;
    for name in script.names_of_tls_keys() {
        let has_entered =
            entered(&run.connection, &run.name, &check.at)?.contains(&(name.to_owned(), true));
        // The name of a secret has no quote in it.
        let columns = run.columns(check.view, |column| match column {
            "run" => Some(":run AS run".into()),
            "secret" => Some(format!("'{name}' AS secret")),
            _ => Some(format!("NULL AS {column}")),
        })?;
        let sql = sql!("read/matching_bare_row")
            .replace("{name}", check.view.name())
            .replace("{columns}", &columns);
        if has_entered && !select_ids(&run.connection, &run.name, &sql, &condition.sql)?.is_empty()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The ids of the items, in the whole run, that the check can never count because it has `forms`.
pub fn beyond_forms(check: &Check, run: &JudgedRun, view: View) -> Result<HashSet<i64>> {
    let sql = match view {
        _ if !counts_only_forms(check) => return Ok(HashSet::new()),
        View::Releases => sql!("read/releases_beyond_forms"),
        _ => sql!("read/rows_beyond_forms"),
    };
    let ids = collect(&run.connection, sql, [&run.name], |row| row.get(0))?;
    Ok(ids.into_iter().collect())
}

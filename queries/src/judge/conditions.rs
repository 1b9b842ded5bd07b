//! Compiles and runs the SQL that the user wrote in a check's `where` and `allow`.

use std::collections::HashSet;
use std::sync::mpsc;

use linger_scenario_format::{Condition, Scenario, View};
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Connection, ErrorCode};

use crate::error::{Error, Result};
use crate::store::file::collect;
use crate::store::query::bad_sql;
use crate::store::schema;

/// How many instructions of SQLite's virtual machine one condition may run, which takes a few
/// seconds. Unlike a timeout, a count gives the same verdict on every host.
const STEP_LIMIT: i32 = 200_000_000;

/// Applies the limit to each later statement separately.
pub fn limit_steps(connection: &mut Connection) -> Result<()> {
    Ok(connection.progress_handler(STEP_LIMIT, Some(|| true))?)
}

/// Compiles the SQL of every check, so that a mistake in it is found before the run.
pub fn compile_checks(scenario: &Scenario) -> Result<()> {
    let mut connection = schema::in_memory()?;
    limit_steps(&mut connection)?;
    // The check of files' copies has the same SQL as its step's other checks.
    for check in scenario.checks.iter().filter(|it| !it.is_of_file_copies) {
        for condition in check.conditions() {
            compile(&mut connection, check.view, condition)
                .map_err(|error| Error::BadCheck(scenario.blame(condition, &error.to_string())))?;
        }
    }
    Ok(())
}

fn compile(connection: &mut Connection, view: View, condition: &Condition) -> Result<()> {
    // Compiling without brackets rejects a condition that would close those that `matching` adds.
    let bare = format!("SELECT 1 FROM {} WHERE {}", view.name(), condition.sql);
    let (sender, actions) = mpsc::channel();
    connection.authorizer(Some(move |context: AuthContext| {
        _ = match (context.action, context.accessor) {
            (AuthAction::Select, None) => sender.send("select"),
            (
                AuthAction::Read {
                    column_name: "snapshot",
                    ..
                },
                None,
            ) => sender.send("snapshot"),
            _ => Ok(()),
        };
        Authorization::Allow
    }))?;
    let parameters = connection.prepare(&bare).map(|it| it.parameter_count());
    connection.authorizer(None::<fn(AuthContext) -> Authorization>)?;
    if parameters.map_err(bad_sql)? > 0 {
        return Err(Error::BadSql(
            "a check's condition cannot have parameters".into(),
        ));
    }
    // Outside a subquery, a test on `snapshot` either repeats `at` or makes a check that cannot fail.
    let actions = Vec::from_iter(actions.try_iter());
    if actions.contains(&"snapshot") && actions.iter().filter(|&&it| it == "select").count() == 1 {
        return Err(Error::BadSql(
            "`at` picks the snapshot; leave `snapshot` out of `where`".into(),
        ));
    }
    matching(connection, "", view, condition).map(drop)
}

/// Each view and column that the condition reads, in a subquery too. A view may also come with an empty
/// name for the column.
pub fn columns_read(view: View, condition: &Condition) -> Result<Vec<(String, String)>> {
    let mut connection = schema::in_memory()?;
    let (sender, columns) = mpsc::channel();
    connection.authorizer(Some(move |context: AuthContext| {
        let is_own = |accessor| !schema::VIEWS.iter().any(|it| it.name == accessor);
        if let AuthAction::Read {
            table_name,
            column_name,
        } = context.action
        {
            // What a view reads to make its columns does not count, but the view itself does.
            _ = match context.accessor {
                Some(view) if !is_own(view) => sender.send((view.to_owned(), String::new())),
                _ => sender.send((table_name.to_owned(), column_name.to_owned())),
            };
        }
        Authorization::Allow
    }))?;
    let sql = format!("SELECT 1 FROM {} WHERE {}", view.name(), condition.sql);
    connection.prepare(&sql).map_err(bad_sql)?;
    Ok(columns.try_iter().collect())
}

/// What a check on this view selects from. It includes the releases that only a strict check counts.
pub fn source(view: View) -> &'static str {
    match view {
        View::Releases => "strict_releases AS releases",
        _ => view.name(),
    }
}

/// The ids of the rows, in any snapshot of the run, for which the condition is true.
pub fn matching(
    connection: &Connection,
    run: &str,
    view: View,
    condition: &Condition,
) -> Result<HashSet<i64>> {
    let sql = sql!("read/matching").replace("{view}", source(view));
    select_ids(connection, run, &sql, &condition.sql)
}

/// Runs a query that has a `{condition}`.
pub fn select_ids(
    connection: &Connection,
    run: &str,
    sql: &str,
    condition: &str,
) -> Result<HashSet<i64>> {
    let sql = sql.replace("{condition}", condition);
    let ids = collect(connection, &sql, [run], |row| row.get(0));
    match ids {
        Ok(ids) => Ok(ids.into_iter().collect()),
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::OperationInterrupted) => Err(
            Error::BadSql(format!("it was stopped after {STEP_LIMIT} steps")),
        ),
        Err(error) => Err(bad_sql(error)),
    }
}

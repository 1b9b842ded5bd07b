//! Decides whether a check counts the copies that linger's agent left in the pipe through which it
//! gave a step its standard input.
//!
//! Those copies are no fault of the code under test, but a kernel that promises to zero its pages
//! must wipe them like any others. So only a check that asks about pipes, free memory or one
//! particular kernel counts them.

use std::collections::HashSet;

use linger_scenario_format::{Check, Expectation};

use super::conditions::{select_ids, source};
use super::run::JudgedRun;
use crate::error::Result;

/// The ids of the marked items, in the whole run, that the check leaves out.
pub fn left_out(check: &Check, run: &JudgedRun) -> Result<HashSet<i64>> {
    if check.expect == Expectation::Some || check.kernel.is_some() || check.is_of_program {
        return Ok(HashSet::new());
    }
    // A `where` that would select the same bytes in an ordinary object of the kernel's does not ask
    // about the place that they are in.
    let columns = run.columns(check.view, |column| {
        let value = match column {
            "owner" => "'kernel'",
            "region" => "'slab:kmalloc-4k'",
            "state" => "'live'",
            "agent_pipe" => "0",
            "detail" | "writer" | "caller" | "stack" | "caller_line" | "source_line" | "freer"
            | "freed_by" => "''",
            "kind" => "'slab'",
            _ => return None,
        };
        Some(format!("{value} AS {column}"))
    })?;
    let sql = sql!("read/matching_in_disguise")
        .replace("{view}", source(check.view))
        .replace("{name}", check.view.name())
        .replace("{columns}", &columns);
    let condition = check.condition.as_ref().map_or("TRUE", |it| &it.sql);
    select_ids(&run.connection, &run.name, &sql, condition)
}

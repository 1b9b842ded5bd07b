//! The run that checks are judged on.

use std::collections::HashSet;

use linger_scenario_format::{Condition, View};
use rusqlite::Connection;

use super::conditions;
use crate::error::Result;
use crate::store::NewRun;
use crate::store::file::collect;

pub struct JudgedRun<'a> {
    pub source: &'a NewRun<'a>,
    /// A store in memory that holds only this run.
    pub connection: Connection,
    pub name: String,
    /// False if the run failed, did not track taint, or missed a copy. Rows may then be missing.
    pub has_verdict: bool,
}

impl JudgedRun<'_> {
    pub fn matching(&self, view: View, condition: &Condition) -> Result<HashSet<i64>> {
        conditions::matching(&self.connection, &self.name, view, condition)
    }

    /// Lists the view's columns for a SELECT, with the expression that `stand_in` gives for any of them.
    pub fn columns(&self, view: View, stand_in: impl Fn(&str) -> Option<String>) -> Result<String> {
        let sql = sql!("read/columns");
        let names: Vec<String> = collect(&self.connection, sql, [view.name()], |row| row.get(0))?;
        let selected = names.into_iter().map(|it| stand_in(&it).unwrap_or(it));
        Ok(Vec::from_iter(selected).join(", "))
    }
}

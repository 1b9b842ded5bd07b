//! The run that checks are judged on.

use std::collections::HashSet;

use linger_scenario_format::{Condition, View};
use rusqlite::Connection;

use super::conditions;
use crate::error::Result;
use crate::store::NewRun;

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
}

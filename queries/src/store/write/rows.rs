//! Writes the columns that a row of residue and a release have in common.

use std::collections::HashMap;

use linger_records::{Form, Owner, ProcessStrings, Region, Row, State, TwinFinding};
use linger_scenario_format::script::Secret;
use memchr::memmem;
use rusqlite::{Connection, Statement, ToSql, params, params_from_iter};

use super::agent_pipe::{REMARK, is_in_agent_pipe};
use super::flows::{SavedFlows, hex_address};
use crate::error::Result;

pub type SecretsByName<'a> = HashMap<&'a str, &'a Secret>;

pub struct RowWriter<'a> {
    statement: Statement<'a>,
    flows: &'a SavedFlows<'a>,
}

impl<'a> RowWriter<'a> {
    /// `sql` is an INSERT whose lists end in `{row_columns}` and `{row_values}`.
    pub fn new(connection: &'a Connection, sql: &str, flows: &'a SavedFlows) -> Result<Self> {
        let columns = sql!("write/row_columns");
        let values = vec!["?"; columns.split(',').count()].join(", ");
        let sql = (sql.replace("{row_columns}", columns)).replace("{row_values}", &values);
        let statement = connection.prepare(&sql)?;
        Ok(Self { statement, flows })
    }

    /// `own` has the values of the columns before the shared ones. `row` stands for `all` the rows
    /// that are being stored as one. Returns the new `id`.
    pub fn insert(&mut self, own: &[&dyn ToSql], row: &Row, all: &[&Row]) -> Result<i64> {
        let holder = &row.holder;
        let agent_pipe = all.iter().all(|it| is_in_agent_pipe(it, self.flows.all()));
        let remarks = (holder.detail.as_deref().into_iter()).chain(agent_pipe.then_some(REMARK));
        let detail = remarks.map(str::to_owned).reduce(|a, b| a + "; " + &b);
        let shared = params![
            row.secret,
            row.place.name(),
            row.address,
            row.form.name(),
            row.encoding,
            row.assessment.twins.map(TwinFinding::name),
            row.tracked,
            row.flows.first().map(|&flow| self.flows.id(flow)),
            row.content,
            row.tags,
            holder.in_program,
            holder.owner.map(Owner::name),
            holder.pid,
            holder.process,
            holder.vaddr.map(hex_address),
            holder.path,
            holder.region.as_ref().map(Region::name),
            holder.state.map(State::name),
            detail,
            holder.process_strings.map(ProcessStrings::name),
            agent_pipe,
        ];
        let values = params_from_iter(own.iter().chain(shared));
        Ok(self.statement.insert(values)?)
    }
}

pub fn whole_copies(row: &Row, secrets: &SecretsByName) -> usize {
    let secret = secrets.get(&*row.secret);
    match secret.filter(|it| it.value.len() == row.positions.len()) {
        Some(secret) if row.form == Form::Plain => {
            memmem::find_iter(&row.content, &secret.value).count()
        }
        Some(_) => usize::from(row.form == Form::Encoded),
        None => 0,
    }
}

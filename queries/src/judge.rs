//! Judges `[[checks]]`. A check never passes for want of evidence.

use std::collections::{BTreeSet, HashSet};
use std::sync::mpsc;

use linger_scenario_format::{Check, Condition, Expectation, Kernel, Layer, Scenario, View};
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::{Connection, ErrorCode};

use crate::bytes::{Extent, distinct_bytes};
use crate::error::{Error, Result};
use crate::query::bad_sql;
use crate::runs::{entered, snapshot_names};
use crate::schema;
use crate::store::collect;

/// How many instructions of SQLite's virtual machine one condition may take: some seconds' worth.
/// A count, unlike a time, gives the same verdict on every host.
const STEP_LIMIT: i32 = 200_000_000;

pub(crate) const VACUOUS: &str =
    "its `where` matches nothing in the whole run; if that is right, add `may_be_empty = true`";

const VACUOUS_IN_PROGRAM: &str = "its `where` matches nothing of the program's own in the whole run, \
    and it sees no file and no buffer of the kernel's; if that is right, add `--may-be-empty`, or \
    `may_be_empty = true` in a scenario";
const NAMES_SHOWN: usize = 4;

/// SQLite counts the steps of each statement apart.
pub(crate) fn limit_steps(connection: &mut Connection) -> Result<()> {
    Ok(connection.progress_handler(STEP_LIMIT, Some(|| true))?)
}

/// Compiles the SQL of every check, so that a mistake in it is found before the run.
pub fn compile_checks(scenario: &Scenario) -> Result<()> {
    let mut connection = schema::in_memory()?;
    limit_steps(&mut connection)?;
    for check in &scenario.checks {
        for condition in check.conditions() {
            compile(&mut connection, check.view, condition)
                .map_err(|error| Error::BadCheck(scenario.blame(condition, &error.to_string())))?;
        }
    }
    Ok(())
}

fn compile(connection: &mut Connection, view: View, condition: &Condition) -> Result<()> {
    // Bare, so that it cannot close the brackets that `matching` puts round it.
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
        return Err(Error::BadSql("a condition takes no parameters".into()));
    }
    // Outside a subquery it could only repeat `at`, or make a check that cannot fail.
    let actions = Vec::from_iter(actions.try_iter());
    if actions.contains(&"snapshot") && actions.iter().filter(|&&it| it == "select").count() == 1 {
        return Err(Error::BadSql(
            "`at` picks the snapshot; leave `snapshot` out of `where`".into(),
        ));
    }
    matching(connection, "", view, condition).map(drop)
}

/// The rows of a whole run for which the condition is true, and not merely NULL.
pub(crate) fn matching(
    connection: &Connection,
    run: &str,
    view: View,
    condition: &Condition,
) -> Result<HashSet<i64>> {
    let sql = include_str!("../sql/read/matching.sql").replace("{view}", view.name());
    let sql = sql.replace("{condition}", &condition.sql);
    let ids = collect(connection, &sql, [run], |row| row.get(0));
    match ids {
        Ok(ids) => Ok(ids.into_iter().collect()),
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::OperationInterrupted) => Err(
            Error::BadSql(format!("it was stopped after {STEP_LIMIT} steps")),
        ),
        Err(error) => Err(bad_sql(error)),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    Fail,
    Undecided,
    Skipped,
}

impl Verdict {
    pub const ALL: [Self; 4] = [Self::Pass, Self::Fail, Self::Undecided, Self::Skipped];

    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Undecided => "no-verdict",
            Self::Skipped => "skipped",
        }
    }
}

#[derive(Default)]
pub(crate) struct Tally {
    pub found_bytes: u64,
    pub allowed_bytes: u64,
    pub other_bytes: u64,
    /// The rows behind `found_bytes`.
    pub found_rows: Vec<i64>,
    pub found_faults: Vec<i64>,
    /// The check's `where` matches no row that it could see, at any snapshot.
    vacuous: bool,
    /// No secret had entered the machine by the snapshot.
    is_too_early: bool,
    /// Such as on allowances that were not used, or were exceeded.
    remarks: Vec<String>,
}

impl Tally {
    pub fn of_faults(found_faults: Vec<i64>) -> Self {
        Self {
            found_faults,
            ..Self::default()
        }
    }
}

pub(crate) struct Judgement {
    pub verdict: Verdict,
    pub tally: Tally,
    pub message: String,
}

impl Judgement {
    fn without_looking(verdict: Verdict, message: String) -> Self {
        Self {
            verdict,
            tally: Tally::default(),
            message,
        }
    }
}

pub(crate) struct Judge<'a> {
    pub connection: &'a Connection,
    pub run: &'a str,
    pub kernel: &'a Kernel,
    pub layers: &'a BTreeSet<Layer>,
    /// False if the run failed, did not track, or missed a copy: then its rows may be too few.
    pub run_has_verdict: bool,
}

struct JudgedRow {
    id: i64,
    form: String,
    in_program: bool,
    extent: Extent,
    /// A file's path, or else a region or a place.
    holder: String,
}

fn bytes_in(rows: &[JudgedRow]) -> u64 {
    distinct_bytes(rows.iter().map(|row| &row.extent))
}

fn first_few(names: &[impl AsRef<str>]) -> String {
    let mut named = Vec::from_iter(names.iter().take(NAMES_SHOWN).map(AsRef::as_ref));
    named.extend((names.len() > NAMES_SHOWN).then_some("…"));
    named.join(", ")
}

/// A program's pass must not read as if the whole machine were clean.
fn remark_on_outside(rows: &[JudgedRow]) -> Option<String> {
    // Paths sort first, and matter most.
    let holders = BTreeSet::from_iter(rows.iter().map(|row| &*row.holder));
    let (bytes, named) = (bytes_in(rows), first_few(&Vec::from_iter(holders)));
    (bytes > 0).then(|| format!("{bytes} bytes outside the program were not checked, in {named}"))
}

impl Judge<'_> {
    pub fn judge(&self, check: &Check) -> Result<Judgement> {
        if let Some(kernel) = (check.kernel.as_ref()).filter(|&kernel| kernel != self.kernel) {
            let message = format!("only for the kernel `{}`", kernel.name());
            return Ok(Judgement::without_looking(Verdict::Skipped, message));
        }
        if let Some(layer) = check.layer.filter(|layer| !self.layers.contains(layer)) {
            let message = format!("only with the layer `{}`", layer.name());
            return Ok(Judgement::without_looking(Verdict::Skipped, message));
        }
        let taken = snapshot_names(self.connection, self.run)?;
        if !taken.contains(&check.at) {
            let mut message = "the snapshot was never taken".to_owned();
            if !taken.is_empty() {
                message += &format!("; the run has {}", first_few(&taken));
            }
            return Ok(Judgement::without_looking(Verdict::Undecided, message));
        }
        let judged = match check.view {
            View::Residue => self.judge_residue(check),
            View::Faults => self.judge_faults(check),
        };
        match judged {
            // SQL that compiles can still fail on some row, which must not cost the run.
            Err(error @ Error::BadSql(_)) => Ok(Judgement::without_looking(
                Verdict::Undecided,
                error.to_string(),
            )),
            other => other,
        }
    }

    fn judge_residue(&self, check: &Check) -> Result<Judgement> {
        let tally = self.tally(check)?;
        let (verdict, reason) = self.decide(check, &tally);
        let message = [&[reason], &tally.remarks[..]].concat().join("; ");
        Ok(Judgement {
            verdict,
            tally,
            message,
        })
    }

    fn decide(&self, check: &Check, tally: &Tally) -> (Verdict, String) {
        let found = format!("found {} bytes", tally.found_bytes);
        match (check.expect, tally.found_bytes > 0) {
            // What was found is there, whatever else went wrong.
            (Expectation::None, true) => (Verdict::Fail, found),
            _ if !self.run_has_verdict => (Verdict::Undecided, "the run has no verdict".into()),
            _ if tally.is_too_early => (
                Verdict::Undecided,
                "no secret had entered the machine yet".into(),
            ),
            _ if tally.vacuous && !check.may_be_empty => match check.is_of_program {
                true => (Verdict::Undecided, VACUOUS_IN_PROGRAM.into()),
                false => (Verdict::Undecided, VACUOUS.into()),
            },
            (Expectation::Some, false) => (Verdict::Fail, found),
            (Expectation::Some, true) => (Verdict::Pass, found),
            (Expectation::None, false) => {
                let mut reason = format!("let by {} bytes of other forms", tally.other_bytes);
                if tally.allowed_bytes > 0 {
                    reason += &format!(" and {} allowed bytes", tally.allowed_bytes);
                }
                (Verdict::Pass, reason)
            }
        }
    }

    fn tally(&self, check: &Check) -> Result<Tally> {
        let mut tally = Tally::default();
        let mut secrets = entered(self.connection, self.run, &check.at)?;
        tally.is_too_early = secrets.iter().all(|(_, has_entered)| !has_entered);
        secrets.retain(|(_, has_entered)| !has_entered && !tally.is_too_early);
        (tally.remarks).extend(
            secrets
                .iter()
                .map(|(name, _)| format!("{name} had not entered yet")),
        );
        let sql = include_str!("../sql/read/judged_rows.sql");
        let mut rows = collect(self.connection, sql, [self.run, &check.at], |row| {
            Ok(JudgedRow {
                id: row.get("id")?,
                form: row.get("form")?,
                in_program: row.get("in_program")?,
                extent: Extent::of(row)?,
                holder: row.get("holder")?,
            })
        })?;
        if let Some(condition) = &check.condition {
            let ids = matching(self.connection, self.run, View::Residue, condition)?;
            tally.vacuous = match check.is_of_program {
                true => ids.is_disjoint(&self.program_rows()?),
                false => ids.is_empty(),
            };
            rows.retain(|row| ids.contains(&row.id));
        }
        let in_forms = |row: &JudgedRow| check.forms.iter().any(|form| form.name() == row.form);
        let outside = rows.extract_if(.., |row| check.is_of_program && !row.in_program);
        let outside = Vec::from_iter(outside.filter(in_forms));
        let (mut found, others): (Vec<_>, Vec<_>) = rows.into_iter().partition(in_forms);

        let mut allowed = Vec::new();
        for allowance in &check.allowances {
            let ids = matching(
                self.connection,
                self.run,
                View::Residue,
                &allowance.condition,
            )?;
            let mut excused: Vec<_> = found.extract_if(.., |row| ids.contains(&row.id)).collect();
            let (bytes, reason) = (bytes_in(&excused), &allowance.reason);
            match allowance.max_bytes {
                _ if bytes == 0 => tally.remarks.push(format!("unused allowance: {reason}")),
                Some(limit) if bytes > limit => {
                    let remark = format!("allowance exceeded, {bytes} bytes of {limit}: {reason}");
                    tally.remarks.push(remark);
                    found.append(&mut excused);
                }
                _ => allowed.append(&mut excused),
            }
        }
        tally.found_bytes = bytes_in(&found);
        tally.found_rows = found.iter().map(|row| row.id).collect();
        tally.allowed_bytes = bytes_in(&allowed);
        tally.other_bytes = bytes_in(&others);
        if found.is_empty() {
            tally.remarks.extend(remark_on_outside(&outside));
        }
        Ok(tally)
    }

    fn program_rows(&self) -> Result<HashSet<i64>> {
        let sql = include_str!("../sql/read/program_rows.sql");
        let ids = collect(self.connection, sql, [self.run], |row| row.get(0))?;
        Ok(ids.into_iter().collect())
    }
}

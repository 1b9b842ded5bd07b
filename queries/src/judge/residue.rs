//! Judges a check on the view `residue`: counts the bytes that the check selects, then decides.

use std::collections::{BTreeSet, HashSet};

use linger_records::Form;
use linger_scenario_format::{Check, Expectation, View};

use super::message::{Reason, Remark, message};
use super::run::JudgedRun;
use crate::error::Result;
use crate::store::file::collect;
use crate::store::read::bytes::{Extent, distinct_bytes};
use crate::store::read::columns::named;
use crate::store::read::runs::entered;
use crate::store::{Evidence, Judgement, Verdict};

struct Row {
    id: i64,
    form: Form,
    in_program: bool,
    extent: Extent,
    /// What a remark calls the row's holder: a file's path, or otherwise a region or a place.
    holder_name: String,
}

#[derive(Default)]
struct Tally {
    evidence: Evidence,
    /// Whether the check's `where` matches none of the rows that it could see, in any snapshot.
    matches_nothing: bool,
    /// Whether the snapshot was taken before any secret had entered the machine.
    is_too_early: bool,
    remarks: Vec<Remark>,
}

pub fn judge(check: &Check, run: &JudgedRun) -> Result<Judgement> {
    let tally = tally(check, run)?;
    let (verdict, reason) = decide(check, run, &tally);
    Ok(Judgement {
        verdict,
        message: message(&reason, &tally.remarks),
        evidence: tally.evidence,
    })
}

fn decide(check: &Check, run: &JudgedRun, tally: &Tally) -> (Verdict, Reason) {
    let evidence = &tally.evidence;
    let found = Reason::FoundBytes(evidence.found_bytes);
    match (check.expect, evidence.found_bytes > 0) {
        // Residue that was found is real even if the run went wrong, so it always fails the check.
        (Expectation::None, true) => (Verdict::Fail, found),
        _ if !run.has_verdict => (Verdict::Undecided, Reason::RunHasNoVerdict),
        _ if tally.is_too_early => (Verdict::Undecided, Reason::NoSecretYet),
        _ if tally.matches_nothing && !check.may_be_empty => match check.is_of_program {
            true => (Verdict::Undecided, Reason::MatchesNothingInProgram),
            false => (Verdict::Undecided, Reason::MatchesNothing),
        },
        (Expectation::Some, false) => (Verdict::Fail, found),
        (Expectation::Some, true) => (Verdict::Pass, found),
        (Expectation::None, false) => {
            let (other, allowed) = (evidence.other_bytes, evidence.allowed_bytes);
            (Verdict::Pass, Reason::FoundNoBytes { other, allowed })
        }
    }
}

fn tally(check: &Check, run: &JudgedRun) -> Result<Tally> {
    let mut tally = Tally::default();
    let secrets = entered(&run.connection, &run.name, &check.at)?;
    tally.is_too_early = secrets.iter().all(|(_, has_entered)| !has_entered);
    if !tally.is_too_early {
        let late = secrets.into_iter().filter(|(_, has_entered)| !has_entered);
        tally.remarks = Vec::from_iter(late.map(|(name, _)| Remark::SecretNotEntered(name)));
    }

    let mut rows = rows_at(run, &check.at)?;
    if let Some(condition) = &check.condition {
        let ids = run.matching(View::Residue, condition)?;
        tally.matches_nothing = match check.is_of_program {
            true => ids.is_disjoint(&program_rows(run)?),
            false => ids.is_empty(),
        };
        rows.retain(|row| ids.contains(&row.id));
    }
    let in_forms = |row: &Row| match &check.forms {
        Some(forms) => forms.contains(&row.form),
        None => row.form.is_readable(),
    };
    let outside = rows.extract_if(.., |row| check.is_of_program && !row.in_program);
    let outside = Vec::from_iter(outside.filter(in_forms));
    let (mut found, others): (Vec<_>, Vec<_>) = rows.into_iter().partition(in_forms);
    let allowed = take_allowed(check, run, &mut found, &mut tally.remarks)?;

    if found.is_empty() {
        tally.remarks.extend(remark_on_outside(&outside));
    }
    tally.evidence = Evidence {
        found_bytes: bytes_in(&found),
        allowed_bytes: bytes_in(&allowed),
        other_bytes: bytes_in(&others),
        found_rows: found.iter().map(|row| row.id).collect(),
        found_faults: Vec::new(),
    };
    Ok(tally)
}

/// Removes the rows that the check's allowances excuse from `found`, and returns them. An allowance
/// that matches more than its `max_bytes` excuses nothing.
fn take_allowed(
    check: &Check,
    run: &JudgedRun,
    found: &mut Vec<Row>,
    remarks: &mut Vec<Remark>,
) -> Result<Vec<Row>> {
    let mut allowed = Vec::new();
    for allowance in &check.allowances {
        let ids = run.matching(View::Residue, &allowance.condition)?;
        let mut excused: Vec<_> = found.extract_if(.., |row| ids.contains(&row.id)).collect();
        let (bytes, reason) = (bytes_in(&excused), allowance.reason.clone());
        match allowance.max_bytes {
            _ if bytes == 0 => remarks.push(Remark::UnusedAllowance(reason)),
            Some(limit) if bytes > limit => {
                remarks.push(Remark::AllowanceExceeded {
                    bytes,
                    limit,
                    reason,
                });
                found.append(&mut excused);
            }
            _ => allowed.append(&mut excused),
        }
    }
    Ok(allowed)
}

/// Names the copies outside the program, so that its pass is not mistaken for a clean machine.
fn remark_on_outside(rows: &[Row]) -> Option<Remark> {
    // Sorting puts paths first, and copies in files matter most.
    let holders = BTreeSet::from_iter(rows.iter().map(|row| row.holder_name.clone()));
    let (bytes, holders) = (bytes_in(rows), Vec::from_iter(holders));
    (bytes > 0).then_some(Remark::OutsideProgram { bytes, holders })
}

fn bytes_in(rows: &[Row]) -> u64 {
    distinct_bytes(rows.iter().map(|row| &row.extent))
}

fn rows_at(run: &JudgedRun, snapshot: &str) -> Result<Vec<Row>> {
    let sql = sql!("read/judged_rows");
    Ok(collect(
        &run.connection,
        sql,
        [&run.name, snapshot],
        |row| {
            Ok(Row {
                id: row.get("id")?,
                form: named(row, "form")?,
                in_program: row.get("in_program")?,
                extent: Extent::of(row)?,
                holder_name: row.get("holder")?,
            })
        },
    )?)
}

fn program_rows(run: &JudgedRun) -> Result<HashSet<i64>> {
    let sql = sql!("read/program_rows");
    let ids = collect(&run.connection, sql, [&run.name], |row| row.get(0))?;
    Ok(ids.into_iter().collect())
}

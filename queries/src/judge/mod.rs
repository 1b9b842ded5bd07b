//! Gives each of a scenario's `[[checks]]` a verdict.
//!
//! A check passes only if the run could have shown the opposite. When the evidence is missing or
//! incomplete, the check gets no verdict.

mod agent_pipe;
mod bytes;
mod conditions;
mod faults;
mod items;
mod keys;
mod losses;
pub(crate) mod message;
mod remarks;
mod run;
mod unknown;
mod unreadable;

use linger_scenario_format::{Check, View};

use crate::error::{Error, Result};
use crate::store::read::runs::snapshot_names;
use crate::store::write::insert_findings;
use crate::store::{Evidence, Judgement, NewRun, Verdict, schema};
pub use conditions::compile_checks;
use message::Reason;
use run::JudgedRun;

/// Judges the checks on a copy of the run in memory. They contain the user's SQL, which there can
/// neither see another run nor keep the store locked.
pub(crate) fn judge_checks(run: &NewRun) -> Result<Vec<Judgement>> {
    let checks = &run.scenario.checks;
    if checks.is_empty() {
        return Ok(Vec::new());
    }
    let mut connection = schema::in_memory()?;
    let transaction = connection.transaction()?;
    let (name, _) = insert_findings(&transaction, run)?;
    transaction.commit()?;
    conditions::limit_steps(&mut connection)?;
    let copy = JudgedRun {
        source: run,
        connection,
        name,
        has_verdict: run.doubt().is_none(),
    };
    checks
        .iter()
        .map(|check| judge(check, run, &copy))
        .collect()
}

/// Judges a run that is not stored.
pub fn count_failed_checks(run: &NewRun) -> Result<usize> {
    let judgements = judge_checks(run)?.into_iter();
    Ok(judgements.filter(|it| it.verdict == Verdict::Fail).count())
}

fn judge(check: &Check, run: &NewRun, copy: &JudgedRun) -> Result<Judgement> {
    if let Some(reason) = reason_to_skip(check, run) {
        return Ok(without_evidence(Verdict::Skipped, reason));
    }
    let taken = snapshot_names(&copy.connection, &copy.name)?;
    if !taken.contains(&check.at) {
        let reason = Reason::NoSnapshot { taken };
        return Ok(without_evidence(Verdict::Undecided, reason));
    }
    let judged = match check.view {
        View::Residue | View::Releases => bytes::judge(check, copy),
        View::Faults => faults::judge(check, copy),
    };
    match judged {
        // SQL that compiles can still fail on a particular row. The run must be stored anyway.
        Err(Error::BadSql(cause)) => {
            Ok(without_evidence(Verdict::Undecided, Reason::BadSql(cause)))
        }
        other => other,
    }
}

fn reason_to_skip(check: &Check, run: &NewRun) -> Option<Reason> {
    if let Some(kernel) = check
        .kernel
        .as_ref()
        .filter(|it| !run.judged_as.counts_as(it))
    {
        return Some(Reason::OtherKernel(kernel.name()));
    }
    let layers = &run.scenario.guest.layers;
    let missing = check.layer.filter(|layer| !layers.contains(layer));
    missing.map(Reason::MissingLayer)
}

fn without_evidence(verdict: Verdict, reason: Reason) -> Judgement {
    Judgement {
        verdict,
        evidence: Evidence::default(),
        message: reason.to_string(),
    }
}

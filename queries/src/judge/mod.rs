//! Gives each of a scenario's `[[checks]]` a verdict.
//!
//! A check passes only if the run could have shown the opposite. When the evidence is missing or
//! incomplete, the check gets no verdict.

mod acceptance;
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

use std::collections::BTreeMap;

use linger_scenario_format::{Check, Expectation, View};

use crate::error::{Error, Result};
use crate::findings::{Identifier, first_of_series};
use crate::store::read::runs::snapshot_names;
use crate::store::write::insert_findings;
use crate::store::{Evidence, Judgement, NewRun, Verdict, schema};
use bytes::Tally;
pub use conditions::compile_checks;
use message::Reason;
use run::JudgedRun;

/// Judges the checks on a copy of the run in memory. They contain the user's SQL, which there can
/// neither see another run nor keep the store locked. Without an `identifier`, no baseline applies.
pub(crate) fn judge_checks(
    run: &NewRun,
    identifier: Option<&mut Identifier>,
) -> Result<Vec<Judgement>> {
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
    let mut sorter = identifier.map(|it| acceptance::Sorter::new(it, run.baseline));
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, check) in checks.iter().enumerate() {
        let at = first_of_series(&check.at);
        let group = groups
            .entry((!acceptance::is_of_child(at), at))
            .or_default();
        group.push((index, check));
    }
    let mut judgements = BTreeMap::new();
    for ((_, at), group) in groups {
        let mut tallies = Vec::new();
        for (index, check) in group {
            match examine(check, run, &copy)? {
                Examined::Counted(tally) => tallies.push((index, check, *tally)),
                Examined::Judged(judgement) => drop(judgements.insert(index, judgement)),
            }
        }
        if let Some(sorter) = &mut sorter {
            let all = tallies.iter_mut().map(|it| (it.1, &mut it.2));
            let wanting_none = all.filter(|it| it.0.expect == Expectation::None);
            sorter.sort(at, wanting_none.collect());
        }
        for (index, check, tally) in tallies {
            judgements.insert(index, bytes::judge(check, &copy, tally)?);
        }
    }
    Ok(judgements.into_values().collect())
}

/// Judges a run that is not stored.
pub fn count_failed_checks(run: &NewRun) -> Result<usize> {
    let judgements = judge_checks(run, None)?.into_iter();
    Ok(judgements.filter(|it| it.verdict == Verdict::Fail).count())
}

enum Examined {
    Counted(Box<Tally>),
    Judged(Judgement),
}

fn examine(check: &Check, run: &NewRun, copy: &JudgedRun) -> Result<Examined> {
    let at_once = |verdict, reason| Ok(Examined::Judged(without_evidence(verdict, reason)));
    if let Some(reason) = reason_to_skip(check, run) {
        return at_once(Verdict::Skipped, reason);
    }
    let taken = snapshot_names(&copy.connection, &copy.name)?;
    if !taken.contains(&check.at) {
        return at_once(Verdict::Undecided, Reason::NoSnapshot { taken });
    }
    let examined = match check.view {
        View::Residue | View::Releases => {
            bytes::count(check, copy).map(|it| Examined::Counted(it.into()))
        }
        View::Faults => faults::judge(check, copy).map(Examined::Judged),
    };
    match examined {
        // SQL that compiles can still fail on a particular row. The run must be stored anyway.
        Err(Error::BadSql(cause)) => at_once(Verdict::Undecided, Reason::BadSql(cause)),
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

//! Judges a check on the view `faults`. The check sees every fault up to its snapshot.

use linger_scenario_format::{Check, Expectation, View};

use super::message::{Reason, Remark, message};
use super::run::JudgedRun;
use super::unreadable::{self, Excuses};
use crate::error::Result;
use crate::store::file::collect;
use crate::store::{Evidence, Judgement, Verdict};

pub fn judge(check: &Check, run: &JudgedRun) -> Result<Judgement> {
    let (connection, at) = (&run.connection, [&run.name, &check.at]);
    let mut found: Vec<i64> = collect(connection, sql!("read/judged_faults"), at, |it| it.get(0))?;
    let guarded: u64 = connection.query_one(sql!("read/guarded"), at, |row| row.get(0))?;

    let (mut matches_nothing, mut remarks) = (false, Vec::new());
    if let Some(condition) = &check.condition {
        let ids = run.matching(View::Faults, condition)?;
        matches_nothing = ids.is_empty() && !check.may_be_empty;
        found.retain(|id| ids.contains(id));
    }
    let selected = found.len();
    for allowance in &check.allowances {
        let ids = run.matching(View::Faults, &allowance.condition)?;
        let reason = allowance.reason.clone();
        remarks.push(match found.extract_if(.., |id| ids.contains(id)).count() {
            0 => Remark::UnusedAllowance(reason),
            faults => Remark::FaultsAllowed { faults, reason },
        });
    }

    let faults = found.len();
    let excuses = Excuses {
        by_allowances: faults < selected,
        by_baseline: false,
    };
    let unreadable = unreadable::reason_to_doubt(check, run, excuses)?;
    let counts = Reason::FoundFaults { faults, guarded };
    let (verdict, reason) = match (check.expect, found.is_empty()) {
        (Expectation::None, false) => (Verdict::Fail, counts),
        _ if !run.has_verdict => (Verdict::Undecided, Reason::RunHasNoVerdict),
        _ if let Some(reason) = unreadable => (Verdict::Undecided, reason),
        (_, true) if guarded == 0 => (Verdict::Undecided, Reason::NothingGuarded),
        (Expectation::None, true) if matches_nothing => {
            (Verdict::Undecided, Reason::MatchesNothing)
        }
        (Expectation::Some, true) => (Verdict::Fail, counts),
        _ => (Verdict::Pass, counts),
    };
    Ok(Judgement {
        verdict,
        message: message(&reason, &remarks),
        evidence: Evidence {
            found_faults: found,
            ..Evidence::default()
        },
    })
}

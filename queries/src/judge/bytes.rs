//! Judges a check on `residue` or `releases`: counts the bytes that the check selects, then decides.

use std::collections::HashSet;

use linger_scenario_format::{Check, Condition, Expectation, View};

use super::items::{self, Item, Unknown, bytes_in};
use super::message::{Reason, Remark, message};
use super::run::JudgedRun;
use super::unreadable::Excuses;
use super::{agent_pipe, keys, losses, remarks, unknown, unreadable};
use crate::error::Result;
use crate::store::read::bytes::Coverage;
use crate::store::read::runs::entered;
use crate::store::{CountedFinding, Evidence, Judgement, Standing, Verdict};

/// A check's items, sorted by what they mean for its verdict.
#[derive(Default)]
pub struct Tally {
    pub found: Vec<Item>,
    /// Items that the baseline excuses.
    pub accepted: Vec<Item>,
    /// The findings in `found` and `accepted`.
    pub findings: Vec<CountedFinding>,
    allowed: Vec<Item>,
    /// Items that the check selects, but whose bytes it does not count.
    uncounted: Vec<Item>,
    /// Key material and keys that the check selects, but that are not of its `forms`.
    uncounted_keys: Vec<Item>,
    /// The addresses of all key material and keys, which are no mere taint whoever counts them.
    keys: Coverage,
    /// Items that the check would count if they were the program's.
    outside: Vec<Item>,
    /// Items that the check would count if linger's agent had not left them.
    in_agent_pipe: Vec<Item>,
    /// Items that might count if their owner or state were known, or if a twin had been compared with them.
    undecidable: Vec<Item>,
    /// Items whose holder is not fully known, and that are worth a remark but allow a pass.
    unclear: Vec<Item>,
    /// Whether the check's `where` matches none of the items that it could see, in the whole run.
    matches_nothing: bool,
    /// Whether the snapshot was taken before any secret had entered the machine.
    is_too_early: bool,
    remarks: Vec<Remark>,
}

pub fn count(check: &Check, run: &JudgedRun) -> Result<Tally> {
    let mut tally = Tally::default();
    tally.note_late_secrets(check, run)?;
    tally.sort_items(check, run)?;
    tally.apply_allowances(check, run)?;
    let left_out = agent_pipe::left_out(check, run)?;
    (tally.in_agent_pipe).extend(tally.found.extract_if(.., |it| left_out.contains(&it.id)));
    Ok(tally)
}

pub fn judge(check: &Check, run: &JudgedRun, mut tally: Tally) -> Result<Judgement> {
    tally.remark_on_baseline();
    if tally.found.is_empty() {
        tally.remark_on_what_is_left_out(check);
    }
    let evidence = tally.evidence(check.view);
    let excuses = Excuses {
        by_allowances: !tally.allowed.is_empty(),
        by_baseline: !tally.accepted.is_empty(),
    };
    let unreadable = unreadable::reason_to_doubt(check, run, excuses)?;
    let (verdict, reason) = decide(check, run, (&tally, &evidence), unreadable);
    Ok(Judgement {
        verdict,
        message: message(&reason, &tally.remarks),
        evidence,
    })
}

fn decide(
    check: &Check,
    run: &JudgedRun,
    (tally, evidence): (&Tally, &Evidence),
    unreadable: Option<Reason>,
) -> (Verdict, Reason) {
    let is_of_releases = check.view == View::Releases;
    let (bytes, releases) = (evidence.found_bytes, tally.found.len());
    let found = match is_of_releases {
        true => Reason::FoundReleases { releases, bytes },
        false => Reason::FoundBytes(bytes),
    };
    match (check.expect, bytes > 0) {
        // Residue that was found is real even if the run went wrong, so it always fails the check.
        (Expectation::None, true) => (Verdict::Fail, found),
        _ if !run.has_verdict => (Verdict::Undecided, Reason::RunHasNoVerdict),
        _ if tally.is_too_early => (Verdict::Undecided, Reason::NoSecretYet),
        _ if let Some(reason) = unreadable => (Verdict::Undecided, reason),
        (Expectation::Some, true) => (Verdict::Pass, found),
        _ if let Some(reason) = reason_to_doubt(check, run, tally) => (Verdict::Undecided, reason),
        (Expectation::Some, false) => (Verdict::Fail, found),
        (Expectation::None, false) if !tally.accepted.is_empty() => (
            Verdict::Pass,
            Reason::FoundOnlyAccepted(tally.findings.len()),
        ),
        (Expectation::None, false) => {
            let (other, allowed) = (evidence.other_bytes, evidence.allowed_bytes);
            match is_of_releases {
                true => (Verdict::Pass, Reason::FoundNoReleases { allowed }),
                false => (Verdict::Pass, Reason::FoundNoBytes { other, allowed }),
            }
        }
    }
}

/// Why finding nothing does not show that there is nothing.
fn reason_to_doubt(check: &Check, run: &JudgedRun, tally: &Tally) -> Option<Reason> {
    let (ownerless, uncompared): (Vec<_>, Vec<_>) =
        (tally.undecidable.iter()).partition(|it| it.counts_for(check));
    let (stateless, ownerless): (Vec<_>, Vec<_>) = ownerless
        .into_iter()
        .partition(|it| it.unknown == Some(Unknown::State));
    match losses::reason_to_doubt(check, run.source) {
        Some(reason) => Some(reason),
        _ if !ownerless.is_empty() => Some(Reason::UnknownOwner(bytes_in(ownerless))),
        _ if !stateless.is_empty() => Some(Reason::UnknownState(bytes_in(stateless))),
        _ if !uncompared.is_empty() => Some(Reason::NotCompared(bytes_in(uncompared))),
        _ if !tally.matches_nothing || check.may_be_empty => None,
        _ if check.is_of_program => Some(Reason::MatchesNothingInProgram),
        _ => Some(Reason::MatchesNothing),
    }
}

/// Whether the check's `where`, which selects `ids`, matches nothing that the check could see.
fn is_vacuous(
    check: &Check,
    run: &JudgedRun,
    condition: &Condition,
    ids: &HashSet<i64>,
) -> Result<bool> {
    let countable = |view, ids: &HashSet<i64>| -> Result<_> {
        Ok(ids - &keys::beyond_forms(check, run, view)?)
    };
    if !check.is_of_program {
        let is_empty = countable(check.view, ids)?.is_empty();
        return Ok(is_empty && !keys::selects_session_keys(check, run, condition)?);
    }
    let has_own = |view, ids: &HashSet<i64>| -> Result<bool> {
        Ok(!countable(view, ids)?.is_disjoint(&items::of_program(view, run)?))
    };
    if has_own(check.view, ids)? {
        return Ok(false);
    }
    // An `exec` step has one `where` for all its checks. A program that wipes has no release, so a
    // match in its residue shows that the condition is sound. The condition may not compile there.
    match (
        check.view,
        keys::matching(check, run, View::Residue, condition),
    ) {
        (View::Releases, Ok(ids)) => Ok(!has_own(View::Residue, &ids)?),
        _ => Ok(true),
    }
}

impl Tally {
    fn note_late_secrets(&mut self, check: &Check, run: &JudgedRun) -> Result<()> {
        let secrets = entered(&run.connection, &run.name, &check.at)?;
        self.is_too_early = secrets.iter().all(|(_, has_entered)| !has_entered);
        if !self.is_too_early {
            let late = secrets.into_iter().filter(|(_, has_entered)| !has_entered);
            (self.remarks).extend(late.map(|(name, _)| Remark::SecretNotEntered(name)));
        }
        Ok(())
    }

    fn sort_items(&mut self, check: &Check, run: &JudgedRun) -> Result<()> {
        for item in self.select(check, run)? {
            let is_outside = check.is_of_program && !item.in_program;
            let list = match (item.counts_for(check), is_outside) {
                (true, false) => &mut self.found,
                (true, true) if item.unknown == Some(Unknown::Owner) => &mut self.undecidable,
                (true, true) => &mut self.outside,
                (false, false) if check.is_strict && item.twins.is_none() => &mut self.undecidable,
                (false, false) if item.is_of_key => &mut self.uncounted_keys,
                (false, false) => &mut self.uncounted,
                (false, true) => continue,
            };
            list.push(item);
        }
        Ok(())
    }

    /// Returns the items that the check's `where` selects, and sets aside those that it may have
    /// missed.
    fn select(&mut self, check: &Check, run: &JudgedRun) -> Result<Vec<Item>> {
        let items = items::seen_by(check, run)?;
        self.keys = items::coverage_of_keys(&items);
        let Some(condition) = &check.condition else {
            return Ok(items);
        };
        let ids = keys::matching(check, run, check.view, condition)?;
        self.matches_nothing = is_vacuous(check, run, condition, &ids)?;
        let (selected, mut missed): (Vec<_>, Vec<_>) =
            items.into_iter().partition(|it| ids.contains(&it.id));
        missed.retain(|it| it.unknown.is_some() && it.counts_for(check));
        let possible = unknown::might_match(run, (check, condition), &ids, &missed)?;
        for item in missed {
            let is_in_scope = item.in_program || !check.is_of_program;
            match (item.unknown, possible.contains(&item.id)) {
                (Some(Unknown::Owner), true) => self.undecidable.push(item),
                (Some(Unknown::Owner), false) => self.unclear.push(item),
                (Some(Unknown::State), true) if is_in_scope => self.undecidable.push(item),
                (_, true) if is_in_scope => self.unclear.push(item),
                _ => {}
            }
        }
        Ok(selected)
    }

    /// Moves the items that the check's allowances excuse to `allowed`. An allowance that matches
    /// more than its `max_bytes` excuses nothing.
    fn apply_allowances(&mut self, check: &Check, run: &JudgedRun) -> Result<()> {
        for allowance in &check.allowances {
            let ids = keys::matching(check, run, check.view, &allowance.condition)?;
            let is_matched = |item: &Item| ids.contains(&item.id);
            let certain = bytes_in(self.found.iter().filter(|it| is_matched(it)));
            let all = self.found.iter().chain(&self.undecidable);
            let possible = bytes_in(all.filter(|it| is_matched(it)));
            let (limit, reason) = (
                allowance.max_bytes.unwrap_or(u64::MAX),
                allowance.reason.clone(),
            );
            if possible == 0 {
                self.remarks.push(Remark::UnusedAllowance(reason));
            } else if certain > limit {
                self.remarks.push(Remark::AllowanceExceeded {
                    bytes: certain,
                    limit,
                    reason,
                });
            } else {
                (self.allowed).extend(self.found.extract_if(.., |it| is_matched(it)));
                let fits = |it: &mut Item| possible <= limit && is_matched(it);
                self.allowed.extend(self.undecidable.extract_if(.., fits));
            }
        }
        Ok(())
    }

    fn remark_on_baseline(&mut self) {
        let with = |standing| {
            self.findings
                .iter()
                .filter(|it| it.standing == Some(standing))
                .count()
        };
        let [new, grown, accepted] = Standing::ALL.map(with);
        if new + grown > 0 {
            self.remarks.push(Remark::AgainstBaseline {
                new,
                grown,
                accepted,
            });
        }
    }

    fn remark_on_what_is_left_out(&mut self, check: &Check) {
        self.remarks.extend(remarks::on_keys(&self.uncounted_keys));
        let allowed = self.allowed.iter();
        let ownerless = allowed.filter(|it| it.unknown == Some(Unknown::Owner));
        (self.remarks).extend(remarks::on_unknown(self.unclear.iter().chain(ownerless)));
        self.remarks
            .extend(remarks::on_agent_pipe(&self.in_agent_pipe));
        self.remarks.extend(remarks::on_outside(&self.outside));
        if check.is_of_program {
            self.remarks
                .extend(remarks::on_uncounted(&self.uncounted, &self.keys));
        }
    }

    fn evidence(&self, view: View) -> Evidence {
        let mut evidence = Evidence {
            found_bytes: bytes_in(&self.found),
            allowed_bytes: bytes_in(self.allowed.iter().chain(&self.accepted)),
            findings: self.findings.clone(),
            other_bytes: items::bytes_without(&self.uncounted, &self.keys),
            ..Evidence::default()
        };
        let ids = self.found.iter().map(|it| it.id).collect();
        match view {
            View::Releases => evidence.found_releases = ids,
            _ => evidence.found_rows = ids,
        }
        evidence
    }
}

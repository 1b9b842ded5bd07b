//! Compares a baseline with a stored run.
//!
//! That a run has not found something counts only where it has looked. A shard, or a run with fewer
//! secrets or checks, says nothing about the other entries.

use std::collections::{BTreeMap, HashSet};

use linger_scenario_format::{Check, Expectation, Scenario, View};

use super::{Entry, Scope};
use crate::error::Result;
use crate::findings::{DERIVED, first_of_series};
use crate::store::{Masks, Run, Store, StoredFinding, Verdict};

pub struct Review {
    pub scope: Scope,
    /// What the checks have found, by snapshot and identity.
    pub(super) found: BTreeMap<(String, String), StoredFinding>,
    /// The same for all that the run has, whatever its checks select. Releases have no snapshot.
    present: HashSet<(Option<String>, String)>,
    secrets: HashSet<String>,
    /// The checks that expect none, and that apply to this guest.
    checks: Vec<Check>,
    /// Whether every check has passed or was skipped.
    pub has_passed: bool,
}

impl Store {
    /// Gives `None` if the run or one of its checks has no verdict, as it may then have missed anything.
    /// `scenario` must have the checks as they were planned, since a clean child's check is not stored.
    pub fn review(&self, run: &Run, scenario: &Scenario) -> Result<Option<Review>> {
        let results = self.checks(run, &Masks::default())?;
        let has = |verdict| results.iter().any(|it| it.verdict == verdict);
        if run.failure.is_some() || has(Verdict::Undecided) {
            return Ok(None);
        }
        let applies = |check: &&Check| {
            let mut own = results.iter().filter(|it| {
                (&it.snapshot, it.view, it.expectation, &it.condition)
                    == (&check.at, check.view, check.expect, &check.scope())
            });
            check.expect == Expectation::None
                && (check.is_of_program || own.any(|it| it.verdict != Verdict::Skipped))
        };
        let key = |it: &StoredFinding| (it.snapshot.clone(), it.description.identity.clone());
        let counted = self.check_findings(run)?.into_iter().map(|it| {
            let (at, identity) = key(&it.finding);
            ((at.unwrap_or_default(), identity), it.finding)
        });
        let secrets = self.all(sql!("read/secret_names"), [&run.name], |row| row.get(0))?;
        Ok(Some(Review {
            scope: Scope::of(scenario),
            found: counted.collect(),
            present: self.findings(run)?.iter().map(key).collect(),
            secrets: secrets.into_iter().collect(),
            checks: scenario.checks.iter().filter(applies).cloned().collect(),
            has_passed: !has(Verdict::Fail),
        }))
    }
}

impl Review {
    /// The finding that the entry is about, if a check has found it.
    pub fn finding(&self, entry: &Entry) -> Option<&StoredFinding> {
        let key = (entry.at.clone(), entry.description.identity.clone());
        self.found.get(&key).filter(|_| entry.scope == self.scope)
    }

    /// Whether the run shows that the entry is no longer needed.
    pub fn is_stale(&self, entry: &Entry) -> bool {
        let description = &entry.description;
        let (view, snapshot) = match description.release_kind {
            Some(_) => (View::Releases, None),
            None => (View::Residue, Some(entry.at.clone())),
        };
        let is_present = self
            .present
            .contains(&(snapshot, description.identity.clone()));
        let would_count = |check: &Check| {
            let mut forms = check.forms.iter().flatten();
            let sees_form =
                description.form != DERIVED || check.is_strict || forms.any(|it| !it.is_readable());
            let sees_all =
                check.condition.is_none() && check.forms.is_none() && !check.is_of_file_copies;
            (first_of_series(&check.at), check.view) == (&entry.at, view)
                && sees_form
                && (sees_all || !is_present)
        };
        entry.scope == self.scope
            && self.finding(entry).is_none()
            && self.secrets.contains(&description.secret)
            && self.checks.iter().any(would_count)
    }

    /// Whether the entry accepts more than the run has found, which leaves room for a new copy.
    pub fn is_loose(&self, entry: &Entry) -> bool {
        (self.finding(entry)).is_some_and(|it| entry.covers(&it.amount) && !entry.fits(&it.amount))
    }
}

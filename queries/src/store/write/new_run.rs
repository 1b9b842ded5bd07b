//! A finished run that is about to be judged and stored.

use std::collections::BTreeMap;

use linger_records::{Findings, Loss};
use linger_scenario_format::{Kernel, Scenario};

use crate::baseline::Acceptance;
use crate::store::read::replay::Recipe;
use crate::store::read::runs::never_seen;

#[derive(Clone, Copy)]
pub enum RunName<'a> {
    Exactly(&'a str),
    /// The name is this stem with the first unused number, as in `demo-3`.
    Numbered(&'a str),
}

pub struct NewRun<'a> {
    pub name: RunName<'a>,
    pub scenario: &'a Scenario,
    /// The kernel that a check's `kernel` key is compared with. A user's own tree counts as
    /// `secure` if it has the secure deallocation patches.
    pub judged_as: &'a Kernel,
    pub kernel_args: &'a str,
    pub versions: BTreeMap<&'a str, String>,
    pub seed: u64,
    pub tracking: &'a str,
    pub findings: &'a Findings,
    /// Why the run failed, with secrets masked. The store itself adds any copies that tracking missed.
    pub failure: Option<String>,
    /// A run without this cannot be replayed.
    pub recipe: Option<Recipe>,
    /// The findings that do not fail a check.
    pub baseline: Option<&'a Acceptance>,
}

impl NewRun<'_> {
    /// A key that was found by its use cannot be a wrong value, so it is no loss if it was never seen.
    pub(crate) fn losses(&self) -> impl Iterator<Item = &Loss> {
        let is_key = |name: &str| {
            let mut secrets = self.scenario.script.secrets.iter();
            secrets.any(|it| it.key_origin.is_some() && it.name == name)
        };
        (self.findings.losses.iter()).filter(move |loss| !never_seen(loss).is_some_and(is_key))
    }

    /// Why the run has no verdict: it failed, or tracking missed a copy, or both.
    pub(crate) fn doubt(&self) -> Option<String> {
        let snapshots = self.findings.snapshots.iter();
        let rows = snapshots.flat_map(|snapshot| &snapshot.rows);
        let missed = match rows.filter(|row| !row.tracked).count() {
            0 => return self.failure.clone(),
            1 => "the search found a copy that tracking missed".to_owned(),
            count => format!("the search found {count} copies that tracking missed"),
        };
        Some(match &self.failure {
            Some(failure) => format!("{failure}; also, {missed}"),
            None => missed,
        })
    }
}

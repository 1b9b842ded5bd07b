//! Sums up a run, a suite or a comparison in a sentence.
//!
//! A page says "Passed" only if every run has a verdict, and has passed a check that forbids something.

use std::collections::BTreeSet;

use linger_scenario_format::{Expectation, View};

use super::findings::Remains;
use crate::store::{ChangeKind, CheckResult, Comparison, Run, Verdict};
use crate::wording::count;

/// The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Failed,
    NoVerdict,
    /// No check was judged.
    Unchecked,
    /// The checks hold, but they only expect a leak to be found.
    Exposed,
    /// The checks hold, but a secret is left where they do not forbid it, or a baseline accepts it.
    PassedWithRemains,
    Passed,
}

impl Standing {
    fn word(self) -> &'static str {
        match self {
            Self::Failed => "Failed",
            Self::NoVerdict => "No verdict",
            Self::Unchecked => "Not checked",
            Self::Exposed => "Exposed, as expected",
            Self::PassedWithRemains => "Passed, with findings",
            Self::Passed => "Passed",
        }
    }

    /// The CSS class that colours it.
    fn tone(self) -> &'static str {
        match self {
            Self::Failed => "bad",
            Self::NoVerdict | Self::Unchecked => "unsure",
            Self::Exposed | Self::PassedWithRemains => "warn",
            Self::Passed => "good",
        }
    }

    /// What is said of one run and of several.
    fn predicates(self) -> [&'static str; 2] {
        match self {
            Self::Failed => ["failed", "failed"],
            Self::NoVerdict => ["has no verdict", "have no verdict"],
            Self::Unchecked => ["has no check that applies", "have no check that applies"],
            Self::Exposed => [
                "shows the leak that its checks expect",
                "show the leaks that their checks expect",
            ],
            Self::PassedWithRemains => ["passed with findings", "passed with findings"],
            Self::Passed => ["passed", "passed"],
        }
    }
}

#[derive(Clone)]
pub struct Statement {
    pub standing: Standing,
    pub word: &'static str,
    pub tone: &'static str,
    /// The rest of the sentence, after the word and a colon.
    pub reason: String,
}

impl Statement {
    fn new(standing: Standing, reason: String) -> Self {
        Self {
            standing,
            word: standing.word(),
            tone: standing.tone(),
            reason,
        }
    }

    pub fn of_missing_run(reason: &str) -> Self {
        Self::new(Standing::NoVerdict, first_line(reason))
    }

    pub fn of_run(run: &Run, checks: &[CheckResult], remains: &Remains) -> Self {
        let with = |verdict| Vec::from_iter(checks.iter().filter(|it| it.verdict == verdict));
        let [passed, failed, undecided, skipped] = Verdict::ALL.map(with);
        let of_judged = |some: usize| {
            let judged = count((checks.len() - skipped.len()) as u64, "check");
            format!("{some} of {judged}")
        };
        let left = left_behind(remains);
        let and_left = left.as_ref().map(|it| format!(", and {it}"));
        let and_left = and_left.unwrap_or_default();
        let hold = match passed.len() {
            1 => "the check holds".to_owned(),
            2 => "both checks hold".to_owned(),
            all => format!("all {all} checks hold"),
        };
        let (standing, reason) = if !failed.is_empty() {
            let also = (run.failure.as_ref()).map(|it| format!("; also, {}", first_line(it)));
            let (some, why) = (of_judged(failed.len()), why_failed(&failed, remains));
            let reason = format!("{some} failed, because {why}{}", also.unwrap_or_default());
            (Standing::Failed, reason)
        } else if let Some(failure) = &run.failure {
            (Standing::NoVerdict, first_line(failure))
        } else if let Some(first) = undecided.first() {
            let (some, why) = (of_judged(undecided.len()), first.explanation());
            let reason = format!("{some} could not be judged ({why})");
            (Standing::NoVerdict, reason)
        } else if passed.is_empty() {
            let lack = match checks {
                [] => "the run has no check",
                _ => "none of the run's checks applies to its kernel and layers",
            };
            (Standing::Unchecked, format!("{lack}{and_left}"))
        } else if passed.iter().all(|it| it.expectation == Expectation::Some) {
            let reason = match left {
                Some(left) => format!("{left}, and the checks only expect a leak to be found"),
                None => "the checks found the leak that they expect, and forbid nothing".into(),
            };
            (Standing::Exposed, reason)
        } else if let Some(left) = left {
            (Standing::PassedWithRemains, format!("{hold}, but {left}"))
        } else {
            (Standing::Passed, hold)
        };
        Self::new(standing, reason)
    }

    /// A suite stands as its worst run does.
    pub fn of_suite(runs: &[&Self]) -> Self {
        if let [only] = runs {
            return (*only).clone();
        }
        let standings = BTreeSet::from_iter(runs.iter().map(|it| it.standing));
        let Some(&worst) = standings.first() else {
            return Self::new(Standing::NoVerdict, "there is no run".into());
        };
        let clause = |&standing: &Standing| {
            let some = runs.iter().filter(|it| it.standing == standing).count();
            let predicate = standing.predicates()[usize::from(some > 1)];
            match (standing == worst, some == runs.len()) {
                (_, true) if some == 2 => format!("both runs {predicate}"),
                (_, true) => format!("all {some} runs {predicate}"),
                (true, _) => format!("{some} of {} runs {predicate}", runs.len()),
                (false, _) => format!("{some} {predicate}"),
            }
        };
        Self::new(
            worst,
            Vec::from_iter(standings.iter().map(clause)).join("; "),
        )
    }

    /// Says what the second run changes. That is no verdict on either run, so it is never a pass.
    pub fn of_comparison([a, b]: [&Run; 2], comparison: &Comparison, of_b: &Self) -> Self {
        if let Some(run) = [a, b].into_iter().find(|it| it.failure.is_some()) {
            let reason = format!(
                "{} has no verdict, so the runs cannot be compared",
                run.name
            );
            return Self::new(Standing::NoVerdict, reason);
        }
        let residue = comparison.changes.iter().filter(|it| it.recoverable);
        let releases = comparison.releases.iter().flatten();
        // `changes` calls a group unchanged if it has only got more copies. That is still more to find.
        let with_size = |change, [a, b]: [u64; 2]| match change {
            ChangeKind::Unchanged if b > a => ChangeKind::Grown,
            _ => change,
        };
        let residue = residue.map(|it| with_size(it.change, it.bytes));
        let releases = releases.map(|it| with_size(it.change, it.counts));
        let changes = Vec::from_iter(residue.chain(releases));
        let of_kind = |kind| changes.iter().filter(|&&it| it == kind).count() as u64;
        let worse = of_kind(ChangeKind::New) + of_kind(ChangeKind::Grown);
        let (gone, same) = (of_kind(ChangeKind::Gone), of_kind(ChangeKind::Unchanged));
        let (word, tone) = match (worse, gone) {
            (1.., _) => ("More is left", "bad"),
            (0, 1..) => ("Less is left", "plain"),
            (0, 0) => ("No more is left", "plain"),
        };
        let own = match of_b.standing {
            Standing::Failed => "; it fails a check",
            Standing::NoVerdict => "; one of its checks has no verdict",
            Standing::Unchecked => "; no check judged it",
            _ => "",
        };
        let scope = match comparison.left_out.is_empty() {
            true => "",
            false => " in the snapshots and secrets that both have",
        };
        Self {
            standing: of_b.standing,
            word,
            tone,
            reason: format!(
                "against {}, {} has {} of leak that {} new or larger, {gone} gone and {same} unchanged{scope}{own}",
                a.name,
                b.name,
                count(worse, "kind"),
                if worse == 1 { "is" } else { "are" },
            ),
        }
    }
}

fn first_line(text: &str) -> String {
    let line = text.lines().next().unwrap_or_default();
    line.trim_end_matches(['.', ':']).to_owned()
}

fn listed(parts: impl IntoIterator<Item = impl Into<String>>) -> String {
    let mut parts = Vec::from_iter(parts.into_iter().map(Into::into));
    let last = parts.pop().unwrap_or_default();
    match parts.is_empty() {
        true => last,
        false => format!("{} and {last}", parts.join(", ")),
    }
}

fn left_behind(remains: &Remains) -> Option<String> {
    let rows = (remains.bytes > 0).then(|| {
        let (bytes, secrets) = (count(remains.bytes, "byte"), listed(&remains.secrets));
        format!("the last snapshot still has recoverable copies of {secrets}, {bytes} in all")
    });
    let releases = (remains.releases > 0).then(|| {
        let times = count(remains.releases, "time");
        format!("the program gave memory back with a secret in it {times}")
    });
    let accepted = (!remains.accepted.is_empty()).then(|| {
        format!(
            "the baseline accepts {}",
            count(remains.accepted.len() as u64, "leak")
        )
    });
    Some(listed([accepted, rows, releases].into_iter().flatten())).filter(|it| !it.is_empty())
}

fn why_failed(failed: &[&CheckResult], remains: &Remains) -> String {
    let cause = |check: &&CheckResult| match (check.expectation, check.view) {
        (Expectation::Some, _) => "a leak that was expected was not found".to_owned(),
        (_, View::Faults) => "Kefence reported a bad access".to_owned(),
        _ => format!(
            "data from {} was not wiped",
            listed(&remains.failed_secrets)
        ),
    };
    listed(BTreeSet::from_iter(failed.iter().map(cause)))
}

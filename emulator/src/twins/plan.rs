//! Decides whether a run needs a twin.

use std::fmt::Debug;
use std::sync::Arc;

use linger_records::{Findings, Row, TwinFinding};
use linger_scenario_format::script::{Action, Script, Secret};
use linger_scenario_format::{Scenario, TwinScript, View};
use serde::{Deserialize, Serialize};

use super::evidence::{Orders, TwinCheck, is_doubtful};
use crate::findings::drop_empty_snapshots;
use crate::job::Outcome;

/// Runs the checks' SQL, which alone can tell which rows a `where` or an allowance selects.
pub trait TrialJudge: Debug + Send + Sync {
    /// Counts the checks that use twins and fail. Gives `None` if they cannot be judged.
    fn failures(&self, outcome: &Outcome) -> Option<usize>;
}

/// The part of a job that concerns twins. With the default, no twin is played.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TwinPlan {
    /// The child has no use for the twin's script.
    #[serde(skip)]
    pub(super) script: Option<TwinScript>,
    /// Without a judge, a check with SQL is taken to select every doubtful row.
    #[serde(skip)]
    pub judge: Option<Arc<dyn TrialJudge>>,
    /// Whether a twin is played for any doubtful row, even if a longer copy fails the same check. A
    /// baseline needs that, since it may accept the longer copy, and should not list matches by chance.
    #[serde(skip)]
    pub settles_every_doubt: bool,
    pub(crate) orders: Orders,
}

impl TwinPlan {
    pub fn of(scenario: &Scenario) -> Self {
        let checks = scenario.checks.iter().filter(|it| it.uses_twins());
        let checks = checks.map(|check| TwinCheck {
            at: check.at.clone(),
            is_of_releases: check.view == View::Releases,
            is_of_program: check.is_of_program,
            is_of_file_copies: check.is_of_file_copies,
            is_strict: check.is_strict,
            is_selective: check.conditions().next().is_some(),
        });
        Self {
            script: scenario.twin_script.clone(),
            judge: None,
            settles_every_doubt: false,
            orders: Orders {
                checks: checks.collect(),
                counts_unrecoverable_rows: (scenario.checks.iter()).any(|it| {
                    it.is_strict || it.forms.iter().flatten().any(|form| !form.is_readable())
                }),
                ..Orders::default()
            },
        }
    }

    pub(crate) fn is_strict(&self) -> bool {
        self.orders.checks.iter().any(|it| it.is_strict)
    }

    /// Tells whether a check fails for doubtful rows alone, and no check without SQL fails for others.
    /// `followed` are the secrets that were followed by taint.
    pub(super) fn verdict_hangs_on_chance(
        &self,
        (script, outcome): (&Script, &Outcome),
        followed: &[Secret],
    ) -> bool {
        let has_doubt = |row: &Row| {
            let secret = followed.iter().find(|it| it.name == row.secret);
            secret.is_some_and(|it| is_doubtful(row, &it.value))
        };
        let (findings, mut must_ask, mut is_needed) = (&outcome.findings, false, false);
        for check in &self.orders.checks {
            for row in rows_of(check, findings).filter(|it| check.sees(it) && it.is_recoverable()) {
                match (has_doubt(row), check.is_selective) {
                    (true, _) if self.settles_every_doubt => return true,
                    (false, _) if self.settles_every_doubt => {}
                    (true, true) => must_ask = true,
                    (true, false) => is_needed = true,
                    (false, true) => {}
                    (false, false) => return false,
                }
            }
        }
        is_needed || must_ask && self.excuses_would_help(script, outcome, has_doubt) != Some(false)
    }

    /// Judges the run as it is, and then as if a twin had excused every doubtful row.
    fn excuses_would_help(
        &self,
        script: &Script,
        outcome: &Outcome,
        has_doubt: impl Fn(&Row) -> bool,
    ) -> Option<bool> {
        let (judge, mut trial) = (self.judge.as_ref()?, outcome.clone());
        for step in &script.steps {
            if let Action::Exec(exec) = &step.action {
                for name in exec.snapshots_of_one_process() {
                    drop_empty_snapshots(&mut trial.findings, name);
                }
            }
        }
        let failures = judge.failures(&trial)?;
        if failures == 0 {
            return Some(false);
        }
        let residue = trial.findings.snapshots.iter_mut().map(|it| &mut it.rows);
        let released = trial.findings.releases.iter_mut().map(|it| &mut it.rows);
        for row in residue.chain(released).flatten().filter(|it| has_doubt(it)) {
            row.assessment.twins = Some(TwinFinding::Chance);
        }
        Some(judge.failures(&trial)? < failures)
    }
}

fn rows_of<'a>(check: &'a TwinCheck, findings: &'a Findings) -> impl Iterator<Item = &'a Row> {
    let snapshots = findings.snapshots.iter().filter(|it| check.is_at(&it.name));
    snapshots.flat_map(|snapshot| {
        let releases = findings.releases.iter();
        let releases = releases
            .filter(|it| check.sees_release(it.is_file_copy) && it.guest_ns <= snapshot.guest_ns);
        let residue = snapshot.rows.iter().filter(|_| !check.is_of_releases);
        residue.chain(releases.flat_map(|it| &it.rows))
    })
}

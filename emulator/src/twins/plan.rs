//! Decides whether a run needs a twin.

use linger_records::{Findings, Row};
use linger_scenario_format::script::Secret;
use linger_scenario_format::{Scenario, TwinScript, View};
use serde::{Deserialize, Serialize};

use super::evidence::{Orders, TwinCheck, is_doubtful};

/// The part of a job that concerns twins. With the default, no twin is played.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TwinPlan {
    /// The child has no use for the twin's script.
    #[serde(skip)]
    pub(super) script: Option<TwinScript>,
    pub(crate) orders: Orders,
}

impl TwinPlan {
    pub fn of(scenario: &Scenario) -> Self {
        let checks = scenario.checks.iter().filter(|it| it.uses_twins());
        let checks = checks.map(|check| TwinCheck {
            at: check.at.clone(),
            is_of_releases: check.view == View::Releases,
            is_of_program: check.is_of_program,
            is_strict: check.is_strict,
            is_selective: check.conditions().next().is_some(),
        });
        Self {
            script: scenario.twin_script.clone(),
            orders: Orders {
                checks: checks.collect(),
                ..Orders::default()
            },
        }
    }

    pub(super) fn is_strict(&self) -> bool {
        self.orders.checks.iter().any(|it| it.is_strict)
    }

    /// Tells whether some check has doubtful rows, and none fails without them. `followed` are the
    /// secrets that were followed by taint.
    pub(super) fn verdict_hangs_on_chance(&self, findings: &Findings, followed: &[Secret]) -> bool {
        let mut has_doubt = false;
        for check in &self.orders.checks {
            for row in rows_of(check, findings).filter(|it| check.sees(it) && it.is_recoverable()) {
                let secret = followed.iter().find(|it| it.name == row.secret);
                if secret.is_some_and(|it| is_doubtful(row, &it.value)) {
                    has_doubt = true;
                } else if !check.is_selective {
                    return false;
                }
            }
        }
        has_doubt
    }
}

fn rows_of<'a>(check: &'a TwinCheck, findings: &'a Findings) -> impl Iterator<Item = &'a Row> {
    let snapshots = findings.snapshots.iter().filter(|it| check.is_at(&it.name));
    snapshots.flat_map(|snapshot| {
        let releases = findings.releases.iter();
        let releases =
            releases.filter(|it| check.is_of_releases && it.guest_ns <= snapshot.guest_ns);
        let residue = snapshot.rows.iter().filter(|_| !check.is_of_releases);
        residue.chain(releases.flat_map(|it| &it.rows))
    })
}

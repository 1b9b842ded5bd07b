//! Lets the emulator ask for verdicts, so that it plays a twin only if one of them hangs on it.

use std::collections::BTreeMap;
use std::sync::Arc;

use linger_emulator::{Outcome, TrialJudge, TwinPlan};
use linger_queries::{NewRun, RunName, count_failed_checks};
use linger_scenario_format::{Check, Kernel, Scenario};

use crate::DebugFinder;
use crate::build::Originals;

pub(crate) fn twin_plan(
    scenario: &Scenario,
    has_secure_deallocation: bool,
    (finder, originals): (&Arc<DebugFinder>, &Originals),
) -> TwinPlan {
    let mut plan = TwinPlan::of(scenario);
    let has_sql = |check: &Check| check.uses_twins() && check.conditions().next().is_some();
    if scenario.checks.iter().any(has_sql) {
        let mut scenario = scenario.clone();
        scenario.checks.retain(Check::uses_twins);
        scenario.guest.files.clear();
        if has_secure_deallocation {
            scenario.guest.kernel = Kernel::Secure;
        }
        plan.judge = Some(Arc::new(Judge(scenario, finder.clone(), originals.clone())));
    }
    plan
}

#[derive(Debug)]
struct Judge(Scenario, Arc<DebugFinder>, Originals);

impl TrialJudge for Judge {
    fn failures(&self, outcome: &Outcome) -> Option<usize> {
        let from_guest = [&outcome.born[..], &outcome.logged, &outcome.keys].concat();
        // A condition may name a function, so the trial needs the names that the stored run gets.
        let mut findings = outcome.findings.clone();
        self.2.add_to(&mut findings);
        self.1.name_frames(&mut findings);
        let run = NewRun {
            name: RunName::Exactly("trial"),
            scenario: &self.0.as_played(&from_guest, &outcome.findings),
            judged_as: &self.0.guest.kernel,
            kernel_args: "",
            versions: BTreeMap::new(),
            seed: 0,
            tracking: "",
            findings: &findings,
            failure: None,
            recipe: None,
            baseline: None,
        };
        count_failed_checks(&run).ok()
    }
}

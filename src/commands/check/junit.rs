//! The verdicts as JUnit XML: a suite for each run, and a case for each check.

use linger_queries::Verdict;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::outcome::Outcome;
use crate::answers;
use crate::failure::{Failure, Result};

pub fn report(outcomes: &[Outcome]) -> Result<Vec<u8>> {
    serialize(outcomes.iter().map(suite))
}

pub fn unfinished() -> Result<Vec<u8>> {
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status.set_message("linger check did not finish");
    let mut suite = TestSuite::new("linger");
    suite.add_test_case(TestCase::new("the suite", status));
    serialize([suite])
}

fn serialize(suites: impl IntoIterator<Item = TestSuite>) -> Result<Vec<u8>> {
    let mut report = Report::new("linger");
    report.add_test_suites(suites);
    let mut xml = Vec::new();
    report.serialize(&mut xml).map_err(Failure::no_verdict)?;
    Ok(xml)
}

fn suite(outcome: &Outcome) -> TestSuite {
    let mut suite = TestSuite::new(&outcome.title);
    suite.set_time(outcome.time);
    if !outcome.losses.is_empty() {
        suite.set_system_err(answers::losses(&outcome.losses));
    }
    let mut add = |name: String, verdict, message: &str, description: &str| {
        let mut status = match verdict {
            Verdict::Pass => TestCaseStatus::success(),
            Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
            Verdict::Undecided => TestCaseStatus::non_success(NonSuccessKind::Error),
            Verdict::Skipped => TestCaseStatus::skipped(),
        };
        status.set_message(message).set_description(description);
        let mut case = TestCase::new(name, status);
        case.set_classname(&outcome.title);
        suite.add_test_case(case);
    };
    if let Some(failure) = &outcome.failure {
        let message = failure.lines().next().unwrap_or_default();
        add("the run".into(), Verdict::Undecided, message, failure);
    }
    for check in &outcome.checks {
        let result = &check.result;
        let name = format!("{}: {}", result.seq, answers::claim(result));
        add(name, result.verdict, &result.message, &check.offenders);
    }
    suite
}

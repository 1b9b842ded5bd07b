//! Writes the verdicts as JUnit XML, with a test suite for each run and a test case for each check.

use std::collections::HashSet;

use linger_queries::Verdict;
use linger_queries::baseline::Baseline;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::comparison::surplus;
use super::outcome::Outcome;
use crate::answers::{self, findings};
use crate::failure::{Failure, Result};

pub fn report(outcomes: &[Outcome], baseline: Option<&Baseline>) -> Result<Vec<u8>> {
    serialize(outcomes.iter().map(|it| suite(it, baseline)))
}

/// The report that stands in until the command finishes, so that an interrupted suite shows as an error.
pub fn unfinished() -> Result<Vec<u8>> {
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status.set_message("linger did not finish");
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

fn suite(outcome: &Outcome, baseline: Option<&Baseline>) -> TestSuite {
    let mut suite = TestSuite::new(&outcome.title);
    suite.set_time(outcome.time);
    if !outcome.losses.is_empty() {
        suite.set_system_err(answers::losses(&outcome.losses));
    }
    let unneeded = findings::list(baseline.into_iter().flat_map(|it| surplus(it, outcome)), "");
    if !unneeded.is_empty() {
        suite.set_system_out(unneeded);
    }
    for (name, value) in properties(outcome) {
        suite.add_property((&*name, &*value));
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
        add(
            "the run has a verdict".into(),
            Verdict::Undecided,
            message,
            failure,
        );
    }
    let mut titles = HashSet::new();
    for check in &outcome.checks {
        let result = &check.result;
        // CI services follow a test case by its name, so that has a number only where it needs one.
        let name = match titles.insert(result.title()) {
            true => result.title(),
            false => format!("{} (check {})", result.title(), result.seq),
        };
        let own = outcome.findings.iter().filter(|it| it.seq == result.seq);
        let description = findings::failing(own, "    ") + &check.offenders;
        add(name, result.verdict, &result.explanation(), &description);
    }
    suite
}

/// Ties the suite to what was tested.
fn properties(outcome: &Outcome) -> Vec<(String, String)> {
    let (Some(run), provenance) = (&outcome.run, &outcome.provenance) else {
        return Vec::new();
    };
    let mut all = vec![
        ("run".into(), run.clone()),
        ("seed".into(), provenance.seed.to_string()),
        ("cpu-features".into(), provenance.cpu_features.join(" ")),
    ];
    for name in ["linger", "kernel"] {
        all.extend(
            provenance
                .versions
                .get(name)
                .map(|it| (name.into(), it.clone())),
        );
    }
    for binary in &provenance.binaries {
        for (name, value) in [("build-id", &binary.build_id), ("sha256", &binary.sha256)] {
            all.extend(
                value
                    .clone()
                    .map(|it| (format!("{name} {}", binary.path), it)),
            );
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use linger_queries::{Masks, Store};
    use linger_records::Loss;
    use linger_support::made_up::*;

    use super::*;
    use crate::commands::check::outcome::{Judged, records};

    #[test]
    fn people_get_plain_words_and_programs_get_the_stored_text() {
        let scenario = scenario("checks = [{ at = 'after', expect = 'none' }]");
        let folder = TempStore::empty();
        folder.save(&new_run(&scenario, &findings(vec![], vec![noise(0, 32)])));
        let store = Store::open(&folder.store).unwrap();
        let checks = store.checks(&store.run(None).unwrap(), &Masks::default());
        let mut result = checks.unwrap().remove(0);
        // JUnit has no place for the message of a pass.
        result.verdict = Verdict::Skipped;

        let mut outcome = Outcome::new("demo", &scenario, Duration::ZERO);
        outcome.checks.push(Judged {
            result,
            offenders: String::new(),
            offender_ids: Vec::new(),
            contents: String::new(),
        });
        outcome.losses.push(Loss {
            kind: "burst in which all writers were sampled".into(),
            count: 1,
        });
        let outcomes = [outcome];
        let xml = String::from_utf8(report(&outcomes, None).unwrap()).unwrap();
        for text in [xml, outcomes[0].screen()] {
            assert!(text.contains("found nothing (ignoring 32 bytes"), "{text}");
            assert!(
                text.contains("tainted bytes were copied too fast"),
                "{text}"
            );
        }
        let record = format!("{:?}", records(&outcomes).rows);
        assert!(
            record.contains("let by 32 bytes") && record.contains("burst in which"),
            "{record}"
        );
    }

    #[test]
    fn material_and_keys_are_described_once_with_their_cures() {
        let scenario = scenario_with_keys("checks = [{ at = 'after', expect = 'none' }]", 1);
        let pad = |at: u64| material(at * 64, "hmac-pad", "the inner pad", 8);
        let rows = (1..30).map(pad).chain([copy_of_key(0, 0)]).collect();
        let folder = TempStore::empty();
        let name = folder.save(&new_run(&scenario, &findings(vec![], rows)));
        let mut outcome = Outcome::new("demo", &scenario, Duration::ZERO);
        let store = Store::open(&folder.store).unwrap();
        outcome.read_checks(&store, &name, false).unwrap();
        let outcomes = [outcome];
        let screen = outcomes[0].screen();
        assert_eq!(screen.matches("the inner pad").count(), 1, "{screen}");
        let xml = String::from_utf8(report(&outcomes, None).unwrap()).unwrap();
        for text in [xml, screen] {
            for words in [
                "the inner pad (hmac-pad, from pw)",
                "wipe both pads",
                "made from `pw` in",
            ] {
                assert!(text.contains(words), "{text}");
            }
        }
        assert!(format!("{:?}", records(&outcomes).rows).contains("the inner pad"));
    }

    #[test]
    fn a_release_that_fails_a_check_is_described_from_its_freeing_line_on() {
        let scenario = scenario("checks = [{ at = 'after', view = 'releases', expect = 'none' }]");
        let (folder, mut findings) = (TempStore::empty(), released("server"));
        findings.releases.push(findings.releases[0].clone());
        let name = folder.save(&new_run(&scenario, &findings));
        let mut outcome = Outcome::new("demo", &scenario, Duration::ZERO);
        outcome
            .read_checks(&Store::open(&folder.store).unwrap(), &name, false)
            .unwrap();
        assert_eq!(outcome.checks[0].offender_ids, [1, 2]);
        let outcomes = [outcome];
        let xml = String::from_utf8(report(&outcomes, None).unwrap()).unwrap();
        assert!(xml.contains("no memory is freed with a secret in it up to `after`"));
        assert!(
            outcomes[0]
                .screen()
                .contains("expect none of releases at after")
        );
        for text in [xml, outcomes[0].screen()] {
            for words in [
                "Release 1 (free): freed by logout (server.c:11)",
                "cleared 500.0 µs later",
                "and 1 more release",
            ] {
                assert!(text.contains(words), "{text}");
            }
        }
    }
}

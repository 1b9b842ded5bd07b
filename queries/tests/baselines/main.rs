//! Tests what a baseline accepts, and how it is updated, on made-up runs.

mod accepting;
mod file;

use linger_queries::baseline::{Baseline, Changes, Review, Scope};
use linger_queries::{NewRun, Store};
use linger_records::{Findings, Loss, Owner, ReleaseKind, Row, State, TwinFinding};
use linger_scenario_format::Scenario;
use linger_support::made_up::*;

const CHECK: &str = "checks = [{ at = 'after', expect = 'none' }]";
const RELEASES: &str = "checks = [{ at = 'after', view = 'releases', expect = 'none' }]";
const SESSION: &str = "memcpy duplicate open_session main";
const AUDIT: &str = "memcpy duplicate audit main";

/// A run in which each of these call stacks leaves a copy at `after`.
fn leaks(stacks: &[&str]) -> Findings {
    let mut all = findings(vec![], vec![]);
    all.flows.push(arrival());
    for (at, functions) in (0..).zip(stacks) {
        let address = 0x1000 + 64 * u64::from(at);
        all.stacks.push(stack(functions));
        all.flows.push(store_by("server", at, 0, address));
        all.snapshots[1].rows.push(Row {
            flows: vec![at + 1],
            ..in_program(copy(address, Some("server")))
        });
    }
    all
}

fn first_row(findings: &mut Findings) -> &mut Row {
    &mut findings.snapshots[1].rows[0]
}

fn parse(text: &str) -> Baseline {
    Baseline::parse("accepted.toml".as_ref(), text.as_bytes()).unwrap()
}

struct Played {
    site: TempStore,
    review: Option<Review>,
}

fn play(baseline: &str, run: NewRun, accepts_all: bool) -> Played {
    let acceptance = parse(baseline).acceptance(&Scope::of(run.scenario), accepts_all);
    let (site, scenario) = (TempStore::empty(), run.scenario);
    site.save(&NewRun {
        baseline: Some(&acceptance),
        ..run
    });
    let store = Store::open(&site.store).unwrap();
    let review = store.review(&store.run(None).unwrap(), scenario).unwrap();
    Played { site, review }
}

fn update(baseline: &str, scenario: &Scenario, findings: &Findings) -> Changes {
    let review = play(baseline, new_run(scenario, findings), true).review;
    parse(baseline).updated(&[&review.unwrap()]).unwrap()
}

/// The checks' verdicts and the findings' standings, after `accepted` has become the baseline.
fn judged(scenario: &Scenario, accepted: &Findings, now: &Findings) -> String {
    let baseline = update("", scenario, accepted).text;
    let site = play(&baseline, new_run(scenario, now), false).site;
    let mut words = site.select("SELECT verdict FROM checks");
    words.extend(site.select("SELECT DISTINCT standing FROM check_findings ORDER BY 1"));
    words.join(" ")
}

fn changed(mut findings: Findings, change: impl FnOnce(&mut Findings)) -> Findings {
    change(&mut findings);
    findings
}

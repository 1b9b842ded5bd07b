//! The keys `strict` and `twin`, the check on releases, and the twin's script.

mod common;

use common::{load, with_step};
use linger_scenario_format::script::Action;
use linger_scenario_format::{Options, Scenario, View};

const SECRET: &str = "'Zq7vK2xW9pLm4RtY'";

fn with_keys(keys: &str) -> Scenario {
    let step = format!("{{ exec = ['sh'], {keys} }}");
    load(with_step(&step, SECRET), &Options::default()).unwrap()
}

/// The snapshot, view and strictness of each check, after a run that took `snapshots`.
fn checks(keys: &str, snapshots: &[&str]) -> Vec<(String, View, bool)> {
    let snapshot = |name: &&str| linger_records::Snapshot {
        name: (*name).to_owned(),
        guest_ns: 0,
        instructions: 0,
        guarded_allocations: 0,
        rows: Vec::new(),
        exposures: Vec::new(),
    };
    let findings = linger_records::Findings {
        snapshots: snapshots.iter().map(snapshot).collect(),
        ..Default::default()
    };
    let played = with_keys(keys).as_played(&[], &findings);
    Vec::from_iter(
        played
            .checks
            .into_iter()
            .map(|it| (it.at, it.view, it.is_strict)),
    )
}

#[test]
fn releases_are_checked_up_to_the_end_of_the_program() {
    let expected = |is_strict| {
        [("exit", View::Residue), ("after", View::Releases)]
            .map(|(at, view)| (at.to_owned(), view, is_strict))
    };
    assert_eq!(checks("check = 'releases'", &[]), expected(false));
    assert_eq!(checks("strict = true", &[]), expected(true));
    assert_eq!(
        checks("strict = true, check = 'releases'", &[]),
        expected(true)
    );
    assert_eq!(checks("strict = false", &[]), expected(false)[..1]);
    let own_snapshot = ("releases".to_owned(), View::Residue, false);
    assert_eq!(checks("check = 'releases'", &["releases"])[0], own_snapshot);
}

#[test]
fn a_twin_is_spelt_wherever_the_secret_is() {
    let keys = "stdin = '{{pw|base64}} {{\"user:\" pw|base64}}', file.a = '{{pw|sha256}}', expect = '{{pw|hex}}'";
    let scenario = with_keys(&format!("{keys}, twin.pw = 'another'"));
    let step = format!("{{ exec = ['sh'], {keys} }}");
    let other = load(with_step(&step, "'another'"), &Options::default()).unwrap();
    assert_eq!(
        scenario.twin_script.unwrap().of(&scenario.script),
        Some(other.script)
    );
}

#[test]
fn a_twin_is_made_up_only_if_a_check_could_use_it() {
    let scenario = with_keys("stdin = '{{pw}}'");
    let twin = scenario.twin_script.unwrap().of(&scenario.script).unwrap();
    let Action::Exec(exec) = &twin.steps[0].action else {
        unreachable!("the first step is `exec`");
    };
    assert_eq!(exec.stdin.as_ref().unwrap().bytes, twin.secrets[0].value);
    assert_ne!(twin.secrets, scenario.script.secrets);
    assert!(with_keys("check = false").twin_script.is_none());
    assert!(with_keys("forms = ['plain']").twin_script.is_none());
}

#[test]
fn an_error_never_quotes_a_twin() {
    for (step, words) in [
        (
            "exec = ['sh']\ntwin = { pww = 'Hq3vT8' }",
            "did you mean `pw`?",
        ),
        (
            "exec = ['sh']\ntwin.pw = { hex = '''\nHq3vT8\n''' }",
            "not hex",
        ),
        (
            "exec = ['sh']\n[steps.twin]\npw = { watch = 'Hq3vT8' }",
            "unknown key",
        ),
        (
            "exec = ['sh', '{{pw}}']\ntwin.pw = \"Hq3vT8\\u0000\"",
            "the twin's value",
        ),
        (
            "exec = ['sh']\nstrict = true\ncheck = false",
            "checks nothing",
        ),
    ] {
        let text = format!("secrets.pw = {SECRET}\n[[steps]]\n{step}\n");
        let message = load(text, &Options::default()).unwrap_err().to_string();
        assert!(
            message.contains(words) && !message.contains("Hq3"),
            "{message}"
        );
    }
}

//! The rules by which `[[checks]]` are judged.

use linger_queries::{NewRun, compile_checks};
use linger_records::{Exposure, Findings, Row};
use linger_scenario_format::{Kernel, Scenario};
use linger_support::made_up::*;

/// The verdict and message of one check at `after`.
fn judge_run(check: &str, findings: &Findings, failure: Option<&str>) -> String {
    let scenario = scenario(&format!("[[checks]]\nat = 'after'\n{check}"));
    compile_checks(&scenario).unwrap();
    let site = TempStore::empty();
    site.save(&NewRun {
        failure: failure.map(str::to_owned),
        ..new_run(&scenario, findings)
    });
    site.select("SELECT verdict, message FROM checks").remove(0)
}

fn judge(check: &str, before: Vec<Row>, after: Vec<Row>) -> String {
    judge_run(check, &findings(before, after), None)
}

const NONE: &str = "expect = 'none'";
const SOME: &str = "expect = 'some'";

#[test]
fn only_the_named_forms_at_the_named_snapshot_count() {
    let (readable, derived) = (|| vec![copy(0, None)], || vec![noise(0, 32)]);
    assert_eq!(judge(NONE, vec![], readable()), "fail|found 8 bytes");
    assert_eq!(judge(SOME, vec![], readable()), "pass|found 8 bytes");
    assert_eq!(
        judge(NONE, readable(), derived()),
        "pass|let by 32 bytes of other forms"
    );
    assert_eq!(judge(SOME, readable(), derived()), "fail|found 0 bytes");
    let strict = "expect = 'none'\nforms = ['derived']";
    assert_eq!(judge(strict, vec![], derived()), "fail|found 32 bytes");
}

#[test]
fn bytes_that_processes_share_count_once() {
    let rows = vec![copy(0, Some("a")), copy(0, Some("b")), copy(100, None)];
    assert_eq!(judge(NONE, vec![], rows), "fail|found 16 bytes");
}

#[test]
fn a_where_that_never_matches_gives_no_verdict() {
    let check = "expect = 'none'\nwhere = \"process = 'perl' -- the script\"";
    let (perl, other) = (|| vec![copy(0, Some("perl"))], || vec![copy(0, Some("sh"))]);
    assert!(judge(check, perl(), other()).starts_with("pass|"));
    assert!(judge(check, other(), perl()).starts_with("fail|"));
    assert!(judge(check, other(), other()).starts_with("no-verdict|"));
    let relaxed = format!("{check}\nmay_be_empty = true");
    assert!(judge(&relaxed, other(), other()).starts_with("pass|"));
}

#[test]
fn another_run_does_not_vouch_for_a_where() {
    let scenario =
        scenario("[[checks]]\nat = 'after'\nexpect = 'none'\nwhere = '0 OR address = 7'");
    let site = TempStore::with_run(&findings(vec![copy(7, None)], vec![]));
    site.save(&new_run(&scenario, &findings(vec![], vec![])));
    assert_eq!(site.select("SELECT verdict FROM checks"), ["no-verdict"]);
}

#[test]
fn an_allowance_excuses_what_it_names_up_to_its_limit() {
    let check = "expect = 'none'\nallow = [{ where = \"process <> 'sh'\", reason = 'known', max_bytes = 8 }]";
    let perl = |address| copy(address, Some("perl"));
    assert_eq!(
        judge(check, vec![], vec![perl(0)]),
        "pass|let by 0 bytes of other forms and 8 allowed bytes"
    );
    assert_eq!(
        judge(check, vec![], vec![perl(0), perl(8)]),
        "fail|found 16 bytes; allowance exceeded, 16 bytes of 8: known"
    );
    let owner_is_null = vec![copy(0, None)];
    assert_eq!(
        judge(check, vec![], owner_is_null),
        "fail|found 8 bytes; unused allowance: known"
    );
}

#[test]
fn nothing_passes_in_a_run_that_missed_a_copy() {
    let missed = || vec![untracked(0)];
    assert!(judge(NONE, missed(), vec![]).starts_with("no-verdict|"));
    assert!(judge(SOME, vec![], missed()).starts_with("no-verdict|"));
    assert!(judge(NONE, vec![], missed()).starts_with("fail|"));
    let excused = "expect = 'none'\nallow = [{ where = '1', reason = 'all' }]";
    assert!(judge(excused, vec![], missed()).starts_with("no-verdict|"));
}

#[test]
fn nothing_passes_in_a_run_that_failed() {
    let mut findings = findings(vec![], vec![]);
    assert!(judge_run(NONE, &findings, Some("hung")).starts_with("no-verdict|"));
    findings.snapshots.pop();
    assert_eq!(
        judge_run(NONE, &findings, None),
        "no-verdict|the snapshot was never taken; the run has before"
    );
}

#[test]
fn sql_that_fails_on_a_row_does_not_cost_the_run() {
    let check = "expect = 'none'\nwhere = 'json(process)'";
    let verdict = judge(check, vec![], vec![copy(0, Some("{"))]);
    assert!(
        verdict.starts_with("no-verdict|") && verdict.contains("JSON"),
        "{verdict}"
    );
}

#[test]
fn sql_that_never_ends_is_stopped_and_does_not_cost_the_run() {
    let endless =
        "WITH RECURSIVE n(i) AS (SELECT id UNION ALL SELECT i FROM n) SELECT count(*) FROM n";
    let check = format!("{NONE}\nwhere = '({endless})'");
    let verdict = judge(&check, vec![], vec![copy(0, None)]);
    assert!(
        verdict.starts_with("no-verdict|") && verdict.contains("was stopped"),
        "{verdict}"
    );
}

#[test]
fn a_check_for_one_kernel_is_skipped_on_another() {
    let scenario = scenario(&format!(
        "[[checks]]\nat = 'after'\n{NONE}\nkernel = 'debian'"
    ));
    let (site, findings) = (TempStore::empty(), findings(vec![], vec![copy(0, None)]));
    for judged_as in &[Kernel::Debian, Kernel::Stock] {
        site.save(&NewRun {
            judged_as,
            ..new_run(&scenario, &findings)
        });
    }
    assert_eq!(
        site.select("SELECT verdict, message FROM checks ORDER BY run"),
        ["fail|found 8 bytes", "skipped|only for the kernel `debian`"]
    );
}

#[test]
fn a_check_can_name_the_writer() {
    let check = |caller| format!("{NONE}\nwhere = \"caller = '{caller}'\"");
    assert!(judge_run(&check("parse"), &traced("sh"), None).starts_with("fail|"));
    assert!(judge_run(&check("receive"), &traced("sh"), None).starts_with("pass|"));
}

#[test]
fn bad_sql_is_found_before_the_run_at_its_line() {
    for sql in [
        "proces = 1",
        r#""proces" = 1"#,
        "0) OR (1",
        "1; DELETE FROM _runs",
        "pid = :run",
        "1 LIMIT 0",
    ] {
        for key in [
            format!("where = '{sql}'"),
            format!("allow = [{{ where = '{sql}', reason = 'r' }}]"),
        ] {
            let scenario = scenario(&format!("[[checks]]\nat = 'after'\n{NONE}\n{key}"));
            let error = compile_checks(&scenario).unwrap_err();
            assert!(
                error.is_bad_input() && error.to_string().contains("demo.toml:6:"),
                "{error}"
            );
        }
    }
}

#[test]
fn a_snapshot_from_before_the_secret_entered_gives_no_verdict() {
    let mut findings = findings(vec![], vec![]);
    findings.snapshots[0].exposures[0].has_entered = false;
    let checks = "checks = [{ at = 'before', expect = 'none' }, { at = 'after', expect = 'none' }]";
    let site = TempStore::empty();
    site.save(&new_run(&scenario(checks), &findings));
    assert_eq!(
        site.select("SELECT verdict FROM checks"),
        ["no-verdict", "pass"]
    );
}

#[test]
fn keys_of_a_tls_session_need_not_be_found() {
    let verdict = |condition: &str, has_entered| {
        let text = format!(
            "steps = [{{ snapshot = 'before' }}, {{ get = '/', tls = true }}, {{ snapshot = 'after' }}]
             secrets.pw = '{SECRET}'
             checks = [{{ at = 'after', {NONE}, where = {condition:?} }}]"
        );
        let scenario = Scenario::from_text("demo", &text).unwrap();
        let mut findings = findings(vec![], vec![]);
        findings.snapshots[1].exposures.push(Exposure {
            secret: "tls_keys".into(),
            exposed: Vec::new(),
            has_entered,
        });
        let site = TempStore::empty();
        site.save(&new_run(&scenario, &findings));
        site.select("SELECT verdict FROM checks").remove(0)
    };
    assert_eq!(verdict("secret = 'tls_keys'", true), "pass");
    assert_eq!(verdict("secret = 'tls_keys'", false), "no-verdict");
    for mistaken in [
        "secret = 'tls-keys'",
        "secret = 'tls_keys' AND process = 'ngnix'",
    ] {
        assert_eq!(verdict(mistaken, true), "no-verdict");
    }
}

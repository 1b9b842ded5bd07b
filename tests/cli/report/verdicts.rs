//! The sentence that opens the page, the findings, and which runs a page covers.

use std::fs;

use linger_queries::baseline::{Baseline, Scope};
use linger_queries::{NewRun, Recipe, RunName, Store};
use linger_records::{Binary, Findings};
use regex_lite::Regex;
use serde_json::json;

use super::runs::*;
use crate::support::*;

fn captured(page: &str, pattern: &str) -> Vec<String> {
    let (pattern, tag) = (Regex::new(pattern).unwrap(), Regex::new("<[^>]*>").unwrap());
    let text = |it: regex_lite::Captures| tag.replace_all(&it[1], "").into_owned();
    pattern.captures_iter(page).map(text).collect()
}

/// The verdict's colour and its sentence.
fn verdict(page: &str) -> String {
    captured(page, r#"id="verdict" class="(.*?)</p>"#)[0].replacen("\">", " ", 1)
}

fn sites(page: &str) -> Vec<String> {
    captured(page, r#"class="site">(.*?)</"#)
}

fn clean() -> Findings {
    findings(vec![copy(0, None)], vec![])
}

#[test]
fn only_a_run_that_has_passed_a_check_for_nothing_left_reads_as_a_pass() {
    let leaky = traced("server");
    let check = |rest: &str| format!("checks = [{{ at = 'after', {rest} }}]");
    let left = "the last snapshot still has recoverable copies of pw, 8 bytes in all";
    for (checks, findings, expected) in [
        (
            NONE_AFTER.into(),
            &clean(),
            "good Passed: the check holds.".to_owned(),
        ),
        (
            NONE_AFTER.into(),
            &leaky,
            "bad Failed: 1 of 1 check failed, because data from pw was not wiped.".into(),
        ),
        (
            check("expect = 'some'"),
            &clean(),
            "bad Failed: 1 of 1 check failed, because a leak that was expected was not found."
                .into(),
        ),
        (
            check("expect = 'some'"),
            &leaky,
            format!(
                "warn Exposed, as expected: {left}, and the checks only expect a leak to be found."
            ),
        ),
        (
            check("expect = 'none', where = 'address = 4096'"),
            &leaky,
            format!("warn Passed, with findings: the check holds, but {left}."),
        ),
        (
            NONE_AFTER.into(),
            &released("server"),
            "warn Passed, with findings: the check holds, but the program gave memory back".into(),
        ),
        (
            String::new(),
            &clean(),
            "unsure Not checked: the run has no check.".into(),
        ),
        (
            String::new(),
            &leaky,
            format!("unsure Not checked: the run has no check, and {left}."),
        ),
        (
            check("expect = 'none', kernel = 'secure'"),
            &clean(),
            "unsure Not checked: none of".into(),
        ),
        (
            check("expect = 'none', where = 'pid = 99'"),
            &clean(),
            "unsure No verdict: 1 of 1 check could not be judged".into(),
        ),
        (
            NONE_AFTER.into(),
            &findings(vec![untracked(0)], vec![]),
            "unsure No verdict: the search found a copy that tracking missed.".into(),
        ),
    ] {
        let page = linger(&with_checks(&checks, findings), &["report", "-o", "-"]).stdout;
        assert!(verdict(&page).starts_with(&expected), "{}", verdict(&page));
    }
}

#[test]
fn findings_are_grouped_by_line_and_failures_come_before_larger_copies() {
    let checks = "checks = [{ at = 'before', expect = 'none', where = \"owner = 'kernel'\" }]";
    let mut findings = busy(5);
    findings.stacks[1][0].source = Some(("prompt.c".into(), 4));
    findings.snapshots[0].rows[0].positions.truncate(3);
    let page = page(&with_checks(checks, &findings), &[]);
    assert_eq!(sites(&page), ["server.c:10", "server.c:11", "prompt.c:4"]);
    assert_eq!(
        captured(&page, "<dt>What</dt><dd>(.*?)</dd>"),
        [
            "3 of the 8 bytes of pw",
            "all 8 bytes of pw",
            "all 8 bytes of pw"
        ]
    );
    assert_eq!(
        captured(&page, r#"data-rows="([^"]*)" data-label="finding"#),
        ["1", "4-8", "3"]
    );
    assert!(page.contains("3 findings, of which 1 failed") && page.contains("explicit_bzero"));
}

#[test]
fn a_release_is_blamed_on_the_line_that_freed() {
    let checks = "checks = [{ at = 'after', view = 'releases', expect = 'none' }]";
    let page = page(&with_checks(checks, &released("server")), &[]);
    assert_eq!(
        captured(&page, r#"class="site">(.*?)</small>"#),
        ["server.c:11 in logout"]
    );
    assert!(page.contains("1 release; <code>linger why --flow 2</code>"));
}

#[test]
fn a_suite_stands_as_its_worst_run_and_lists_a_shared_line_once() {
    let site = with_checks(NONE_AFTER, &clean());
    site.save(&new_run(&scenario(NONE_AFTER), &clean()));
    site.save(&new_run(&scenario(""), &clean()));
    for _ in 0..2 {
        site.save(&new_run(&scenario(NONE_AFTER), &traced("server")));
    }
    assert_eq!(
        verdict(&page(&site, &["--suite", "demo-1", "demo-2"])),
        "good Passed: both runs passed."
    );
    assert_eq!(
        verdict(&page(&site, &["demo-1", "demo-2", "demo-3"])),
        "unsure Not checked: 1 of 3 runs has no check that applies; 2 passed."
    );
    let all = page(&site, &["--all"]);
    assert!(verdict(&all).starts_with("bad Failed: 2 of 5 runs failed; 1 has no check"));
    assert_eq!(sites(&all), ["server.c:12"]);
    assert!(all.contains("<dd>demo-4; demo-5</dd>"));

    site.save(&NewRun {
        failure: Some("the guest hung".into()),
        ..new_run(&scenario(NONE_AFTER), &clean())
    });
    let report = |runs: &[&str]| linger(&site, &[&["report", "-o", "-"], runs].concat());
    assert_eq!(
        verdict(&report(&["demo-1", "demo-2", "demo-6"]).expect(3).stdout),
        "unsure No verdict: 1 of 3 runs has no verdict; 2 passed."
    );
    assert!(
        verdict(&report(&["demo-4", "demo-6"]).expect(3).stdout).starts_with("unsure No verdict")
    );
    assert_bad_input(report(&["demo-1", "demo-2", "demo-1"]), "named twice");
    assert_bad_input(report(&["--suite"]), "use --all");
}

#[test]
fn the_last_check_has_no_verdict_until_all_its_runs_are_stored() {
    let site = TempStore::empty();
    let store = |command: &str, index: usize, findings: &Findings| {
        let titles = ["a on debian", "b on debian", "c on debian"];
        let suite = json!({ "command": command, "titles": titles, "index": index, "shards": 2 });
        let invocation =
            json!({ "folder": { "Unix": [] }, "words": [], "secrets": [], "suite": suite });
        site.save(&NewRun {
            name: RunName::Numbered(command),
            recipe: Some(Recipe {
                invocation: invocation.to_string(),
                fingerprints: Default::default(),
            }),
            ..new_run(&scenario(NONE_AFTER), findings)
        });
    };
    let suite = |status| {
        linger(&site, &["report", "--suite", "-o", "-"])
            .expect(status)
            .stdout
    };
    store("old", 0, &traced("server"));
    store("old", 2, &clean());
    store("even", 0, &clean());
    assert_eq!(
        verdict(&suite(3)),
        "unsure No verdict: 2 of 3 runs have no verdict; 1 passed."
    );
    store("odd", 1, &clean());
    assert!(suite(3).contains("c on debian") && !suite(3).contains("b on debian"));
    store("even", 2, &clean());
    site.save(&new_run(&scenario(NONE_AFTER), &traced("server")));
    assert_eq!(verdict(&suite(0)), "good Passed: all 3 runs passed.");
}

#[test]
fn a_check_that_plays_nothing_leaves_no_earlier_pass_in_its_report() {
    let site = with_checks(NONE_AFTER, &clean());
    let path = |name| site.folder.path().join(name);
    fs::write(path("s.toml"), scenario_text(NONE_AFTER)).unwrap();
    for command in [
        &["check", "s.toml"][..],
        &[
            "exec",
            "--secret",
            "pw=Zq7vK2xW",
            "--stdin",
            "{{pw}}",
            "true",
        ],
    ] {
        let with_report = |to| [&command[..1], &["--report", to], &command[1..]].concat();
        printed(&site, &["report", "-o", "r.html"]);
        assert_ne!(linger(&site, &with_report("r.html")).status, 0);
        let page = fs::read_to_string(path("r.html")).unwrap();
        assert!(verdict(&page).starts_with("unsure No verdict"), "{page}");
        assert_bad_input(linger(&site, &with_report("no/r.html")), "cannot create");
        assert_bad_input(linger(&site, &with_report("-")), "needs a file");
    }
}

#[test]
fn a_comparison_says_what_differs_and_masks_it() {
    let site = TempStore::empty();
    for (arguments, program, findings) in [
        ("quiet".to_owned(), "1", traced("server")),
        (format!("quiet init_on_free=1 pw={SECRET}"), "2", clean()),
    ] {
        let fingerprints = [("the guest's file /a", program), ("the steps", "0")];
        site.save(&NewRun {
            kernel_args: &arguments,
            recipe: Some(Recipe {
                invocation: String::new(),
                fingerprints: fingerprints.map(|(a, b)| (a.into(), b.into())).into(),
            }),
            ..new_run(&scenario(""), &findings)
        });
    }
    let page = page(&site, &["demo-1", "demo-2"]);
    let differences = &captured(&page, r#"(?s)class="differences">(.*?)</section>"#)[0];
    for (words, is_there) in [
        ("init_on_free=1", true),
        ("file /a", true),
        ("quiet", false),
        ("steps", false),
    ] {
        assert_eq!(differences.contains(words), is_there, "{differences}");
    }
    assert!(!page.contains(SECRET));
    assert!(
        verdict(&page).ends_with("2 gone and 0 unchanged; no check judged it."),
        "{}",
        verdict(&page)
    );
}

#[test]
fn more_copies_from_the_same_caller_make_a_comparison_worse() {
    let site = with_checks("", &busy(2));
    site.save(&new_run(&scenario(""), &busy(22)));
    assert!(verdict(&page(&site, &["demo-1", "demo-2"])).starts_with("bad More is left"));
    assert!(verdict(&page(&site, &["demo-2", "demo-1"])).starts_with("plain No more is left"));
}

#[test]
fn a_line_in_a_helper_names_each_path_that_reaches_it() {
    let mut findings = busy(5);
    assert!(!page(&with_checks("", &findings), &[]).contains("Call paths"));
    findings.stacks[1] = stack(&format!("memcpy {LONG_CALLER} audit main"));
    let page = page(&with_checks("", &findings), &[]);
    assert_eq!(sites(&page), ["server.c:11"]);
    assert_eq!(
        captured(&page, "Call paths</dt>(.*?)</dd>"),
        [format!(
            "{LONG_CALLER} &#60; unlock_keyring &#60; main (5); {LONG_CALLER} &#60; audit &#60; main (1)"
        )]
    );
}

#[test]
fn an_accepted_leak_keeps_its_reason_and_is_no_plain_pass() {
    let scenario = scenario("checks = [{ name = 'logout wipes', at = 'after', expect = 'none' }]");
    let parse = |text: &str| Baseline::parse("accepted.toml".as_ref(), text.as_bytes()).unwrap();
    let site = TempStore::empty();
    let play = |baseline: &str, findings: &Findings, accepts_all| {
        let acceptance = parse(baseline).acceptance(&Scope::of(&scenario), accepts_all);
        site.save(&NewRun {
            baseline: Some(&acceptance),
            ..new_run(&scenario, findings)
        });
        page(&site, &[])
    };
    assert!(play("", &busy(0), true).contains("The baseline gives no reason"));
    let store = Store::open(&site.store).unwrap();
    let review = store.review(&store.run(None).unwrap(), &scenario).unwrap();
    let baseline = parse("").updated(&[&review.unwrap()]).unwrap().text;
    let baseline = baseline.replace(r#"reason = """#, "reason = 'see <ticket> 7'");

    let same = play(&baseline, &busy(0), false);
    assert!(verdict(&same).starts_with(
        "warn Passed, with findings: the check holds, but the baseline accepts 1 leak"
    ));
    assert_eq!(captured(&same, "<q>(.*?)</q>"), ["see &#60;ticket&#62; 7"]);
    let worse = play(&baseline, &busy(2), false);
    assert_eq!(sites(&worse), ["server.c:11", "server.c:10"]);
    assert_eq!(
        captured(&worse, "<dt>Baseline</dt><dd><b>(.*?)</b>"),
        ["new", "accepted"]
    );
    assert_eq!(
        captured(&worse, "<dt>Check</dt>(.*?)</dd>"),
        ["logout wipes"; 2]
    );
}

#[test]
fn the_page_ties_a_run_to_its_programs_and_its_cpu() {
    let site = TempStore::empty();
    for (hash, features) in [("aa11", "aes avx2"), ("bb22", "aes")] {
        let mut findings = traced("server");
        findings.cpu_features = features.split(' ').map(str::to_owned).collect();
        findings.binaries = vec![Binary {
            path: "/bin/server".into(),
            build_id: Some("c0de".into()),
            sha256: Some(hash.into()),
        }];
        site.save(&new_run(&scenario(""), &findings));
    }
    let single = page(&site, &["demo-1"]);
    assert_eq!(
        captured(
            &single,
            "<dt>(?:CPU features|SHA-256|Build ID)</dt>(.*?)</dd>"
        ),
        ["aes avx2", "aa11", "c0de"]
    );
    assert_eq!(
        captured(
            &page(&site, &["demo-1", "demo-2"]),
            r#"<td class="wide">(.*?)</td>"#
        ),
        ["avx2", "nothing", "aa11", "bb22"]
    );
}

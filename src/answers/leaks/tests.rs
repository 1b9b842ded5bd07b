//! What `exec` prints for made-up runs. Their programs have no source files, so no line is quoted.

use linger_records::{Findings, Row, State, TwinFinding};
use linger_scenario_format::Check;
use linger_support::made_up::*;

use super::*;

/// The diagnostics for a program's check at `after`, with each run of white space as one space.
fn printed(findings: &Findings, adjust: impl FnOnce(&mut Check)) -> String {
    let mut scenario = scenario("checks = [{ at = 'after', expect = 'none' }]");
    let keys = findings.snapshots[1]
        .rows
        .iter()
        .filter(|it| it.secret != "pw");
    (scenario.script.secrets).extend((0..keys.count()).map(key_by_use));
    scenario.checks[0].is_of_program = true;
    adjust(&mut scenario.checks[0]);
    let folder = TempStore::empty();
    folder.save(&new_run(&scenario, findings));
    let (store, sources) = (
        Store::open(&folder.store).unwrap(),
        Sources::new(&scenario, &[]),
    );
    let text = leaks(
        &store,
        &store.run(None).unwrap(),
        &Masks::default(),
        &sources,
    )
    .unwrap();
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        rest = rest
            .split_once(part)
            .unwrap_or_else(|| panic!("no {part:?} in its place in {text}"))
            .1;
    }
}

fn with_own_rows(mut findings: Findings, change: impl Fn(Row) -> Row) -> Findings {
    let rows = &mut findings.snapshots[1].rows;
    *rows = rows.drain(..).map(in_program).map(change).collect();
    findings
}

#[test]
fn a_release_is_a_warning_on_a_pass_and_an_error_when_it_is_checked() {
    let mut findings = released("vault");
    let body = [
        "bytes 0-7 of `pw` are left in a block when it is freed",
        "freed by free < logout < main",
        "written by receive < main",
        "the bytes were cleared 500.0 µs later",
        "`linger why --flow 2`",
        "wipe the block with `explicit_bzero` before it is freed",
    ];
    let passed = printed(&findings, |_| {});
    assert_in_order(
        &passed,
        &[&["warning: "], &body[..], &["`--check releases` fails"]].concat(),
    );
    let failed = printed(&findings, |check| check.view = View::Releases);
    assert_in_order(&failed, &[&["error: "], &body[..]].concat());
    assert!(!passed.contains("error") && !failed.contains("warning"));

    findings.releases[0].rows[0].holder.in_program = false;
    assert_eq!(printed(&findings, |_| {}), "");
}

#[test]
fn a_row_that_twins_excuse_is_a_leak_only_for_a_strict_check() {
    let findings = with_own_rows(traced("vault"), |row| compared(row, TwinFinding::Chance));
    assert_eq!(printed(&findings, |_| {}), "");
    assert_in_order(
        &printed(&findings, |check| check.is_strict = true),
        &[
            "error: data that depends on `pw` is left in the heap",
            "only by chance",
            "`linger_declare_public`",
        ],
    );
}

#[test]
fn a_relocated_copy_is_blamed_on_the_code_that_wrote_and_freed_the_original() {
    let findings = with_own_rows(relocated("vault"), |mut row| {
        row.holder.state = Some(State::Freed);
        row
    });
    let text = printed(&findings, |_| {});
    assert_in_order(
        &text,
        &[
            "written by memcpy < strdup < parse",
            "freed by free < logout",
            "wipe the block",
        ],
    );
    assert!(!text.contains("copy_page"), "{text}");
}

#[test]
fn a_copy_that_only_the_search_found_promises_no_history() {
    let text = printed(&findings(vec![], vec![in_program(untracked(0))]), |_| {});
    assert_in_order(&text, &["only the search", "taint cannot follow"]);
    assert!(!text.contains("linger why"), "{text}");
}

#[test]
fn all_the_numbers_of_a_key_are_one_leak_with_the_librarys_cure_and_the_places() {
    let mut findings = traced("vault");
    findings.stacks[1] = stack("BN_bin2bn load main");
    findings.snapshots[1].rows = Vec::from_iter((0..40).map(|at| Row {
        flows: vec![if at == 0 { 2 } else { 1 }],
        ..in_program(match at {
            0 => material(0, "rsa-p", "the prime p, in reverse order", 8),
            _ => material(at * 64, "rsa-q", "a part of the prime q", 4),
        })
    }));
    let text = printed(&findings, |_| {});
    assert_eq!(text.matches("error:").count(), 1, "{text}");
    assert_in_order(
        &text,
        &[
            "key material from `pw` is left in the heap: the prime p, in reverse order",
            "and 39 more places",
            "also left there: a part of the prime q = note: also written by: receive =",
            "in OpenSSL, use `EVP_PKEY_free`",
            "help: wipe this copy",
        ],
    );
}

#[test]
fn a_thousand_keys_are_one_leak_that_says_where_the_first_came_from() {
    let keys = (0..1000).map(|at| in_program(copy_of_key(at as u64 * 64, at)));
    let text = printed(&findings(vec![], keys.collect()), |_| {});
    assert_eq!(text.matches("error:").count(), 1, "{text}");
    assert_in_order(
        &text,
        &[
            "1000 keys that were made from `pw` are left in the heap, such as the whole of an AES-256 key",
            "was made from `pw` in stretch < unlock < main, and first used as an AES-256 key by set_key",
            "and 994 more",
            "wipe the output of the KDF",
        ],
    );
    assert!(text.len() < 1000, "{text}");
}

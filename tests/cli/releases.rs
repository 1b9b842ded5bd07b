//! How `where`, `why`, `diff` and `report` show releases and what twins found.

use linger_records::{Loss, TwinFinding};

use crate::support::*;

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text}");
}

#[test]
fn where_lists_the_releases_up_to_its_snapshot() {
    let mut findings = released("server");
    let site = TempStore::with_run(&findings);
    assert_eq!(
        printed(&site, &["where"]),
        "\
Run demo-1 (demo, kernel debian) at snapshot after

pw: clean
1 release gave memory back with the secret still in it:
freed by              kind  holder          times  exposes  cleared         flow
logout (server.c:11)  free  server[7] heap  1      whole    after 500.0 µs  2

`linger why --flow 2` shows how that release came about.
"
    );
    assert!(!printed(&site, &["where", "--at", "before"]).contains("release"));

    findings.releases.push(findings.releases[0].clone());
    findings.releases[1].cleared_ns = None;
    assert_has(
        &printed(&TempStore::with_run(&findings), &["where"]),
        "2      whole    1 never",
    );
}

#[test]
fn why_starts_with_the_line_that_freed() {
    let site = TempStore::with_run(&released("server"));
    let release = "
Release 1 (free): freed by logout (server.c:11)
     stack   free < logout < main
     held    bytes 0-7 of pw, plain, in server[7] heap
     writer  receive (flow 2)
     time    0.003500 s; cleared 500.0 µs later

  1. ";
    assert_has(&printed(&site, &["why", "--flow", "2"]), release);
    assert_has(&printed(&site, &["why", "1"]), release);
    assert!(!printed(&site, &["why", "--flow", "3"]).contains("Release"));
}

#[test]
fn why_shows_the_hops_that_blame_looks_through() {
    let site = TempStore::with_run(&relocated("server"));
    assert_has(&printed(&site, &["where"]), "memcpy under parse");
    let text = printed(&site, &["why", "2"]);
    assert_eq!(
        text.matches("copy_page under wp_page_copy").count(),
        2,
        "{text}"
    );
    assert_eq!(
        text.matches("the blame lies with an earlier hop").count(),
        2
    );
}

#[test]
fn diff_and_the_report_compare_releases_by_the_function_that_freed() {
    let (mut moved, mut wiped) = (released("server"), released("server"));
    moved.stacks[2] = stack("_int_free free logout main");
    wiped.releases.clear();
    let site = TempStore::with_run(&released("server"));
    for findings in [moved, wiped] {
        site.save(&new_run(&scenario(""), &findings));
    }
    for (runs, line) in [
        (
            ["demo-1", "demo-2"],
            "unchanged  logout (server.c:12)  free  server[7] heap  pw      1 -> 1",
        ),
        (
            ["demo-1", "demo-3"],
            "gone    logout (server.c:11)  free  server[7] heap  pw      1 -> 0",
        ),
        (
            ["demo-3", "demo-1"],
            "new     logout (server.c:11)  free  server[7] heap  pw      0 -> 1",
        ),
    ] {
        assert_has(&printed(&site, &["diff", runs[0], runs[1]]), line);
    }
    let page = printed(&site, &["report", "-o", "-", "demo-1", "demo-3"]);
    for part in [
        "logout (server.c:11)",
        "after 500.0 µs",
        "<b>gone</b>",
        "No release was recorded",
    ] {
        assert_has(&page, part);
    }
}

#[test]
fn a_release_shows_no_name_that_spells_the_secret() {
    let mut findings = released("server");
    findings.releases[0].rows[0].holder.process = Some(format!("of-{SECRET}"));
    findings.stacks[2][1].function = SECRET.into();
    findings.stacks[2][1].source = Some((format!("{SECRET}.c"), 11));
    let site = TempStore::with_run(&findings);
    site.save(&new_run(&scenario(""), &findings));
    for arguments in [
        &["where"][..],
        &["why", "--flow", "2"],
        &["diff", "demo-1", "demo-2"],
        &["report", "-o", "-"],
    ] {
        assert!(!printed(&site, arguments).contains(SECRET), "{arguments:?}");
        assert_has(
            &printed(&site, &[arguments, &["--reveal"]].concat()),
            SECRET,
        );
    }
}

#[test]
fn a_row_that_twins_excused_is_not_shown_as_a_leak() {
    let site = TempStore::with_run(&findings(vec![], vec![]));
    let excused = compared(copy(0, Some("perl")), TwinFinding::Same);
    site.save(&new_run(&scenario(""), &findings(vec![], vec![excused])));
    let text = printed(&site, &["where"]);
    assert_has(&text, "pw: no readable copy remains");
    assert_has(&text, "1 readable row that twins excused");
    assert!(!text.contains("perl"), "{text}");
    assert_has(
        &printed(&site, &["diff", "demo-1", "demo-2"]),
        "readable bytes 0 -> 0, other taint 0 -> 8",
    );
    assert_has(&printed(&site, &["why", "1"]), "so they are no leak");
    assert!(!printed(&site, &["report", "-o", "-"]).contains(" readable\" data-snapshot"));
    site.save(&new_run(&scenario(""), &traced("perl")));
    assert_has(
        &printed(&site, &["report", "-o", "-"]),
        " readable\" data-snapshot",
    );
}

#[test]
fn a_value_that_was_never_seen_gets_a_warning_among_any_number_of_losses() {
    let mut findings = findings(vec![], vec![]);
    findings.losses.extend((2..10).map(|count| Loss {
        kind: format!("helper {count}"),
        count,
    }));
    findings.losses.push(Loss {
        kind: "key was in no snapshot, as a wrong value would not be".into(),
        count: 1,
    });
    let text = printed(&TempStore::with_run(&findings), &["where"]);
    assert_has(&text, "\nwarning: a watched value was never seen: key ");
}

#[test]
fn scripts_get_releases_only_when_they_ask_for_them() {
    let site = TempStore::with_run(&released("server"));
    site.save(&new_run(&scenario(""), &released("server")));
    for (command, field, value) in [
        ("where", "times", "1"),
        ("why --flow 2", "cleared_ns", "4000000"),
        ("diff demo-1 demo-2", "change", "\"unchanged\""),
    ] {
        let arguments = Vec::from_iter(command.split(' ').chain(["--format", "json"]));
        assert!(!printed(&site, &arguments).contains("logout"));
        let records = parse(&printed(&site, &[&arguments[..], &["--releases"]].concat()));
        assert_eq!(records.as_array().unwrap().len(), 1);
        assert_eq!(records[0]["freer"], "logout");
        assert_eq!(records[0][field].to_string(), value);
    }
}

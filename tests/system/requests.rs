//! Tests the requests that a program makes through `linger.h`.

use std::process::Command;

use linger_support::{Answer, Site, compile};

fn ask(site: Site, options: &[&str], what: &str) -> (Site, Answer) {
    compile("ask", &site.path("ask"));
    Answer::of(Command::new(site.path("ask")).arg(what)).expect(0);
    let answer = site.linger(&[&["exec"], options, &["./ask", what]].concat());
    (site, answer)
}

#[test]
fn each_value_is_a_secret_and_each_snapshot_has_a_name() {
    let (site, answer) = ask(Site::in_both_modes(), &[], "two");
    answer.expect(0);
    let exposed: Vec<String> = site.column(
        "SELECT snapshot || ' ' || secret FROM exposure WHERE secret_bytes = total_bytes ORDER BY 1",
    );
    assert_eq!(exposed, ["held key", "held#2 key#2"]);
    site.assert_chain(
        "snapshot = 'held'",
        &["program by linger_taint", "ram ask data"],
    );
    let births =
        "SELECT count(*) FROM flow_lifetimes JOIN flows ON id = flow_id WHERE medium = 'program'";
    assert_eq!(site.value::<i64>(births), 0);
    ask(Site::new(), &["--check", "held"], "one")
        .1
        .expect(1)
        .says("at `held`");
}

#[test]
fn a_copy_from_before_the_declaration_is_found_by_search() {
    ask(Site::new(), &[], "copy-early")
        .1
        .expect(1)
        .says("found by search");
}

#[test]
fn public_bytes_are_no_residue() {
    let (site, answer) = ask(Site::in_both_modes(), &[], "publish");
    answer.expect(0);
    assert!(
        site.bytes("snapshot = 'held'") >= 32
            && site.bytes("snapshot = 'exit' AND place = 'ram'") == 0
    );
}

#[test]
fn a_request_that_cannot_be_served_gives_no_verdict() {
    for (what, complaint) in [
        ("bad-name", "letters, digits"),
        ("taken-name", "own snapshot is named exit"),
        ("nine", "at most 8 secrets"),
        ("zeros", "all zeros"),
        ("unmapped", "not all in RAM"),
    ] {
        ask(Site::new(), &[], what).1.expect(3).says(complaint);
    }
    Site::new()
        .linger(&["exec", "true"])
        .expect(3)
        .says("there was no secret");
}

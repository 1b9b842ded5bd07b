//! A copy that tracking misses ends the run with no verdict, and is shown.

use crate::guest::{Bench, whole};
use crate::support::{Answer, PASSWORD};

const INVERT_TWICE: &str = "perl -pe '$_ = pack q(Q*), map ~$_, map ~$_, unpack q(Q*)'";

#[track_caller]
fn assert_shows_missed_copy(bench: &Bench, answer: Answer, shelf: &str) {
    let answer = answer.expect(3);
    assert!(
        answer.stderr.contains("that tracking missed"),
        "{}",
        answer.stderr
    );
    let missed = format!(
        "FROM residue WHERE {} AND NOT tracked",
        bench.on_shelf(shelf)
    );
    let content: Vec<u8> = bench.site.value(&format!("SELECT content {missed}"));
    assert_eq!(content, PASSWORD.as_bytes());
    let first: i64 = bench
        .site
        .value("SELECT address FROM residue WHERE NOT tracked ORDER BY id LIMIT 1");
    assert!(
        answer.stdout.contains(&format!("{first:#x}")),
        "{}",
        answer.stdout
    );
    assert!(!answer.stdout.contains("clean"), "{}", answer.stdout);
}

#[test]
fn a_broken_rule_is_caught() {
    let mut bench = Bench::new(&[]);
    bench.filter("inverted", INVERT_TWICE);
    bench.snapshot("end");
    bench.site.write("scenario.toml", bench.scenario(""));
    let mut command = bench.site.command(&["run", "scenario.toml"]);
    let answer = Answer::of(command.env("LINGER_BREAK_RULE", "not_i64"));
    assert_shows_missed_copy(&bench, answer, "inverted");
}

#[test]
fn a_copy_through_a_blind_spot_is_caught() {
    let mut bench = Bench::new(&["copy_by_branches"]);
    bench.filter("by branches", "copy_by_branches");
    // With its rule whole, this is tracked.
    bench.filter("inverted", INVERT_TWICE);
    bench.snapshot("end");
    let answer = bench.site.play(&bench.scenario(""), &[]);
    assert_shows_missed_copy(&bench, answer, "by branches");
    assert_eq!(bench.kept("inverted"), whole());
}

#[test]
fn a_secret_from_a_text_file_is_also_searched_for_without_its_line_end() {
    let mut bench = Bench::new(&["copy_by_branches"]);
    bench.filter("by branches", "copy_by_branches");
    bench.snapshot("end");
    bench.site.write("password.txt", format!("{PASSWORD}\r\n"));
    let from_file = bench
        .scenario("")
        .replace(&format!("{PASSWORD:?}"), "{ file = 'password.txt' }");
    assert_shows_missed_copy(&bench, bench.site.play(&from_file, &[]), "by branches");
}

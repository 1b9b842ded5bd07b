//! A copy that tracking misses ends the run with no verdict, and is shown.

use linger_support::rig::{Rig, whole};
use linger_support::{Answer, PASSWORD};

const INVERT_TWICE: &str = "perl -pe '$_ = pack q(Q*), map ~$_, map ~$_, unpack q(Q*)'";

#[track_caller]
fn assert_shows_missed_copy(rig: &Rig, answer: Answer, slot: &str) {
    let answer = answer.expect(3);
    assert!(
        answer.stderr.contains("that tracking missed"),
        "{}",
        answer.stderr
    );
    let missed = format!("FROM residue WHERE {} AND NOT tracked", rig.in_slot(slot));
    let content: Vec<u8> = rig.site.value(&format!("SELECT content {missed}"));
    assert_eq!(content, PASSWORD.as_bytes());
    let first: i64 = rig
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
    let mut rig = Rig::new(&[]);
    rig.filter("inverted", INVERT_TWICE);
    rig.snapshot("end");
    rig.site.write("scenario.toml", rig.scenario(""));
    let mut command = rig.site.command(&["run", "scenario.toml"]);
    let answer = Answer::of(command.env("LINGER_BREAK_RULE", "not_i64"));
    assert_shows_missed_copy(&rig, answer, "inverted");
}

#[test]
fn a_copy_through_a_blind_spot_is_caught() {
    let mut rig = Rig::new(&["copy_by_branches"]);
    rig.filter("by branches", "copy_by_branches");
    // With no rule broken, this copy is tracked.
    rig.filter("inverted", INVERT_TWICE);
    rig.snapshot("end");
    let answer = rig.site.play(&rig.scenario(""), &[]);
    assert_shows_missed_copy(&rig, answer, "by branches");
    assert_eq!(rig.kept("inverted"), whole());
}

#[test]
fn a_secret_from_a_text_file_is_also_searched_for_without_its_line_end() {
    let mut rig = Rig::new(&["copy_by_branches"]);
    rig.filter("by branches", "copy_by_branches");
    rig.snapshot("end");
    rig.site.write("password.txt", format!("{PASSWORD}\r\n"));
    let from_file = rig
        .scenario("")
        .replace(&format!("{PASSWORD:?}"), "{ file = 'password.txt' }");
    let answer = rig.site.play_in_one_mode(&from_file, &[]);
    assert_shows_missed_copy(&rig, answer, "by branches");
}

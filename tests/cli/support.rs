//! Runs the `linger` command on a made-up store.

use std::process::{Command, Stdio};

pub use linger_support::Answer;
pub use linger_support::made_up::*;

pub fn command(site: &TempStore, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_linger"));
    command
        .args(arguments)
        .current_dir(&site.folder)
        // This cache cannot be created, so nothing is built even if bad input is wrongly accepted.
        .env("LINGER_CACHE", "/dev/null/cache")
        .env_remove("LINGER_QEMU")
        .stdin(Stdio::null());
    command
}

pub fn linger(site: &TempStore, arguments: &[&str]) -> Answer {
    Answer::of(&mut command(site, arguments))
}

#[track_caller]
pub fn printed(site: &TempStore, arguments: &[&str]) -> String {
    let answer = linger(site, arguments);
    assert_eq!(answer.status, 0, "{}", answer.stderr);
    answer.stdout
}

pub fn parse(json: &str) -> serde_json::Value {
    serde_json::from_str(json).unwrap()
}

#[track_caller]
pub fn assert_bad_input(answer: Answer, words: &str) {
    assert_eq!(
        (answer.status, &*answer.stdout),
        (2, ""),
        "{}",
        answer.stderr
    );
    assert!(answer.stderr.starts_with("error: "), "{}", answer.stderr);
    assert!(
        answer.stderr.contains(words),
        "no {words:?} in {}",
        answer.stderr
    );
}

//! Runs the `linger` command on a made-up store.

use std::process::{Command, Stdio};

pub use crate::common::*;

pub struct Answer {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn command(site: &Site, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_linger"));
    command
        .args(arguments)
        .current_dir(&site.folder)
        // Nothing can be built here, even if a refusal is missed.
        .env("LINGER_CACHE", "/dev/null/cache")
        .env_remove("LINGER_QEMU")
        .stdin(Stdio::null());
    command
}

pub fn answer(command: &mut Command) -> Answer {
    let output = command.output().unwrap();
    Answer {
        status: output.status.code().unwrap(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

pub fn linger(site: &Site, arguments: &[&str]) -> Answer {
    answer(&mut command(site, arguments))
}

#[track_caller]
pub fn printed(site: &Site, arguments: &[&str]) -> String {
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

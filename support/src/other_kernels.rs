//! Runs tests again on another kernel.
//!
//! `LINGER_TEST_KERNEL=newest cargo test ...` does the same by hand. The variable takes what `--kernel`
//! takes, and applies to each play that names no kernel on its command line.

use std::process::Command;

use crate::Answer;

const VARIABLE: &str = "LINGER_TEST_KERNEL";

/// The kernel that replaces the default one, if any does.
pub fn kernel_under_test() -> Option<String> {
    std::env::var(VARIABLE).ok()
}

/// Runs those tests of the running test program whose names contain one of `filters`, on `kernel`.
/// They run one at a time, and leave out the module `other_kernels`.
#[track_caller]
pub fn assert_tests_pass_on(kernel: &str, filters: &[&str]) {
    let mut tests = Command::new(std::env::current_exe().unwrap());
    tests.env(VARIABLE, kernel).args(filters);
    tests.args(["--skip", "other_kernels::", "--test-threads", "1"]);
    println!("{tests:?}");
    let answer = Answer::of(&mut tests);
    let is_dropped = |line: &&str| line.contains("Debian's archive has no Linux");
    if let Some(line) = answer.stdout.lines().find(is_dropped) {
        panic!("{kernel} cannot be tested, as it is gone from the archive:\n{line}");
    }
    let report = answer.expect(0).stdout;
    for filter in filters {
        let has_run = |line: &str| line.contains(filter) && line.ends_with(" ok");
        assert!(report.lines().any(has_run), "no test matches {filter}");
    }
}

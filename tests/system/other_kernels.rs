//! Runs the tests that depend most on the kernel again, on the kernels other than Debian 13's own.

use linger_support::assert_tests_pass_on;

const SHORT: [&str; 3] = [
    "kernel_paths::",
    "releases::kernel::debians_kernel",
    "releases::user::each_way",
];
const LONG: [&str; 9] = [
    "kernel_paths::",
    "releases::kernel::debians_kernel",
    "releases::user::",
    "releases::file_copies::",
    "life::a_copy_on_write",
    "life::every_process",
    "life::memory_is",
    "owners::",
    "moments::",
];

#[test]
fn the_newest_kernel_has_the_same_owners_and_releases() {
    assert_tests_pass_on("newest", &SHORT);
}

#[test]
#[ignore = "slow; the test above is its short form"]
fn the_newest_kernel_is_judged_as_well() {
    assert_tests_pass_on("newest", &LONG);
}

#[test]
#[ignore = "slow; the first test is its short form"]
fn linux_6_1_is_judged_as_well() {
    assert_tests_pass_on("debian-6.1", &LONG);
}

#[test]
#[ignore = "slow; the first test is its short form"]
fn linux_6_18_is_judged_as_well() {
    assert_tests_pass_on("debian-6.18", &LONG);
}

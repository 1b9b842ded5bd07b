//! Runs the tests of saved machines on the kernels other than Debian 13's own.

use linger_support::assert_tests_pass_on;

const ALL: [&str; 2] = ["introspection::", "observers::"];

#[test]
fn the_newest_kernel_is_read_as_well() {
    assert_tests_pass_on("newest", &ALL);
}

#[test]
#[ignore = "it fetches another kernel; the test of `newest` is its short form"]
fn linux_6_1_is_read_as_well() {
    assert_tests_pass_on("debian-6.1", &ALL);
}

#[test]
#[ignore = "it fetches another kernel; the test of `newest` is its short form"]
fn linux_6_18_is_read_as_well() {
    assert_tests_pass_on("debian-6.18", &ALL);
}

//! `luks-suspend` tells the kernels that keep a suspended disk's key from those that do not.

use linger_support::{Answer, ROOT, Site};

fn check(site: &Site, options: &[&str]) -> Answer {
    site.linger(&[&["check", "luks-suspend"], options].concat())
}

fn check_without_the_fix(site: &Site) -> Answer {
    let patch = format!("{ROOT}/tests/kernels/pin-credentials.patch");
    check(site, &["--kernel", "secure", "--patch", &patch])
}

fn assert_key_is_in_a_keyring(site: &Site, answer: Answer) {
    let stdout = answer.expect(1).stdout;
    assert!(stdout.contains("user_preparse"), "{stdout}");
    let left = "snapshot = 'suspended' AND readable";
    assert_eq!(site.bytes(left), 64);
    assert_eq!(
        site.bytes(&format!(
            "{left} AND region LIKE 'slab:%' AND state = 'live'"
        )),
        64
    );
}

#[test]
fn a_kernel_with_the_fix_forgets_the_key_and_its_schedules() {
    for kernel in ["debian", "secure"] {
        let site = Site::new();
        check(&site, &["--kernel", kernel]).expect(0);
        assert_eq!(
            site.value::<i64>("SELECT count(*) FROM checks WHERE verdict = 'pass'"),
            2
        );
        // dm-crypt is a module in both, and only a compiled kernel has lines without being asked.
        let frames = "SELECT count(*) FROM frames WHERE file = 'drivers/md/dm-crypt.c'";
        assert_eq!(site.value::<i64>(frames) > 0, kernel == "secure");
    }
}

#[test]
fn a_kernel_with_the_fault_keeps_the_key_in_a_keyring() {
    let site = Site::new();
    let mut answer = check(&site, &["--kernel", "debian-6.18.15"]);
    if answer.stderr.contains("Debian's archive has no Linux") {
        eprintln!("Debian has dropped Linux 6.18.15, so this test takes the fix out of `secure`");
        answer = check_without_the_fix(&site);
    }
    assert_key_is_in_a_keyring(&site, answer);
}

#[test]
#[ignore = "builds another kernel; the test above is its short form"]
fn taking_the_fix_out_brings_the_fault_back() {
    let site = Site::new();
    assert_key_is_in_a_keyring(&site, check_without_the_fix(&site));
}

#[test]
#[ignore = "downloads 1 GB; the lines of `secure` are its short form"]
fn debians_kernel_and_modules_get_lines_on_request() {
    let site = Site::new();
    check(&site, &["--kernel", "debian", "--kernel-lines"]).expect(0);
    for file in ["drivers/md/dm-crypt.c", "crypto/skcipher.c"] {
        let frames = format!("SELECT count(*) FROM frames WHERE file = '{file}'");
        assert!(site.value::<i64>(&frames) > 0, "{file}");
    }
}

mod other_kernels {
    use super::*;

    #[test]
    #[ignore = "boots two more kernels"]
    fn a_kernel_from_before_the_fault_and_the_newest_forget_the_key() {
        check(
            &Site::new(),
            &["--kernel", "debian-6.1", "--kernel", "newest"],
        )
        .expect(0);
    }
}

//! Real programs keep their secret out of ordinary memory once they are patched, and not before.

use std::fs;
use std::os::unix::fs::symlink;

use linger_support::Site;
use linger_support::shred_examples as examples;

use super::CACHE;

fn check(program: &str, version: &str, status: i32, edit: fn(String) -> String) -> Site {
    let site = Site::new();
    let scenario = fs::read_to_string(format!("{}/{program}.toml", examples::FOLDER)).unwrap();
    site.write("scenario.toml", edit(scenario));
    let roots = examples::build(&CACHE).unwrap();
    symlink(roots.join(version), site.path("files")).unwrap();
    site.linger(&["check", "scenario.toml"]).expect(status);
    site
}

#[test]
fn lighttpd_checks_passwords_in_a_pool() {
    let plain = check("lighttpd", "plain", 1, |it| it);
    assert!(plain.bytes("process = 'lighttpd' AND region = 'heap' AND readable") >= 16);
    let patched = check("lighttpd", "patched", 0, |it| it);
    assert_eq!(
        patched.bytes("snapshot = 'comparing' AND region = 's-pool' AND readable"),
        16
    );
}

#[test]
#[ignore = "slow; the test above is its short form"]
fn minizip_encrypts_in_a_pool() {
    let plain = check("minizip", "plain", 1, |it| {
        it.replace("-p password", "-p {{password}}")
    });
    assert!(plain.bytes("process = 'minizip' AND region = 'stack' AND readable") >= 16);
    let patched = check("minizip", "patched", 0, |it| it);
    assert!(patched.bytes("snapshot = 'keying' AND region = 's-pool' AND readable") >= 16);
}

//! Installs linger as a new user would. An ordinary user's root disk is built differently from root's.

use std::fs;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use linger_support::{Answer, ROOT, cache};
use tempfile::TempDir;

const NOBODY: u32 = 65534;

fn succeed(command: &mut Command) -> String {
    Answer::of(command).expect(0).stdout
}

/// `home` holds `bin/linger`, and lies outside the checkout and the cache, which that user may be
/// unable to enter.
fn run_as_an_ordinary_user(home: &Path) {
    let library = linger_qemu::library(&cache(&[])).unwrap();
    succeed(
        Command::new("install")
            .arg(library)
            .arg(home.join("qemu.so")),
    );

    let mut linger = Command::new(home.join("bin/linger"));
    linger.args(["check", "apache-login"]).current_dir(home);
    linger.env("HOME", home).env("PATH", "/usr/bin:/bin");
    linger.env("LINGER_CACHE", home.join("cache"));
    linger.env("LINGER_QEMU", home.join("qemu.so"));
    if rustix::process::geteuid().is_root() {
        chown(home, Some(NOBODY), Some(NOBODY)).unwrap();
        linger.uid(NOBODY).gid(NOBODY);
    }
    let built = Answer::of(&mut linger).expect(0).stderr;
    assert!(built.contains("Installing Debian: done"), "{built}");
}

/// Makes the release archive, and unpacks it in a new folder.
fn unpacked_archive() -> TempDir {
    let home = tempfile::tempdir().unwrap();
    let mut make = Command::new(format!("{ROOT}/dist/make-archive"));
    let archive = succeed(
        make.arg(home.path())
            .env("LINGER", env!("CARGO_BIN_EXE_linger")),
    );
    let unpack = [
        "--extract",
        "--strip-components=1",
        "--file",
        archive.trim(),
    ];
    succeed(Command::new("tar").args(unpack).current_dir(&home));
    assert!(home.path().join("share/man/man1/linger.1").is_file());
    home
}

#[test]
fn the_release_archive_holds_a_linger_that_works() {
    let home = unpacked_archive();
    let mut linger = Command::new(home.path().join("bin/linger"));
    succeed(linger.args(["check", "pipe"]).current_dir(&home));
}

#[test]
#[ignore = "installs Debian in an empty cache each time; the test above is its short form"]
fn from_the_release_archive() {
    run_as_an_ordinary_user(unpacked_archive().path());
}

#[test]
#[ignore = "compiles the last commit from scratch, which takes minutes"]
fn from_cargo_install_with_the_checkout_gone() {
    let home = tempfile::tempdir().unwrap();
    let checkout = home.path().join("checkout");
    succeed(Command::new("git").args(["clone", ROOT]).arg(&checkout));
    let url = format!("file://{}", checkout.display());
    let install = ["install", "--locked", "--git", &url, "linger", "--root"];
    succeed(Command::new("cargo").args(install).arg(home.path()));
    fs::remove_dir_all(checkout).unwrap();
    run_as_an_ordinary_user(home.path());
}

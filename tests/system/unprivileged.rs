//! linger as a stranger installs it. An ordinary user's guest is made in another way than root's.

use std::fs;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use linger_build_cache::Cache;
use linger_support::{Answer, need_host_packages};

const NOBODY: u32 = 65534;
const TOP: &str = env!("CARGO_MANIFEST_DIR");

fn succeed(command: &mut Command) -> String {
    Answer::of(command).expect(0).stdout
}

/// `home` has `bin/linger`. It lies outside the checkout and the cache, which that user may be
/// unable to enter.
fn run_as_an_ordinary_user(home: &Path) {
    need_host_packages(&[]);
    let library = linger_qemu::library(&Cache::open(Arc::new(|_| {})).unwrap()).unwrap();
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

#[test]
fn from_the_release_archive() {
    let home = tempfile::tempdir().unwrap();
    let mut make = Command::new(format!("{TOP}/dist/make-archive"));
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
    run_as_an_ordinary_user(home.path());
}

#[test]
#[ignore = "it compiles the last commit anew, which takes minutes"]
fn from_cargo_install_with_the_checkout_gone() {
    let home = tempfile::tempdir().unwrap();
    let checkout = home.path().join("checkout");
    succeed(Command::new("git").args(["clone", TOP]).arg(&checkout));
    let url = format!("file://{}", checkout.display());
    let install = ["install", "--locked", "--git", &url, "linger", "--root"];
    succeed(Command::new("cargo").args(install).arg(home.path()));
    fs::remove_dir_all(checkout).unwrap();
    run_as_an_ordinary_user(home.path());
}

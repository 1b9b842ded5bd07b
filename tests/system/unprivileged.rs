//! An ordinary user's guest is made in another way than root's.

use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use linger_build_cache::Cache;

use crate::support::{Answer, need_host_packages};

const NOBODY: u32 = 65534;

#[test]
fn an_ordinary_user_builds_a_guest_and_runs_it() {
    need_host_packages(&[]);
    let library = linger_qemu::library(&Cache::open(Arc::new(|_| {})).unwrap()).unwrap();
    // Outside the checkout and the cache, which that user may be unable to enter.
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path();
    for (file, name) in [
        (env!("CARGO_BIN_EXE_linger").as_ref(), "linger"),
        (library.as_path(), "qemu.so"),
    ] {
        Answer::of(Command::new("install").arg(file).arg(home.join(name))).expect(0);
    }

    let mut linger = Command::new(home.join("linger"));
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

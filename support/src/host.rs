//! Paths, packages and tools on the machine that runs the tests.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use linger_build_cache::Cache;

/// The top folder of the repository.
pub const ROOT: &str = {
    let this_crate = env!("CARGO_MANIFEST_DIR");
    this_crate.split_at(this_crate.len() - "/support".len()).0
};

/// Cargo puts tests and benchmarks in `target/PROFILE/deps`. This is `target/PROFILE`.
fn profile_folder() -> PathBuf {
    let this_program = std::env::current_exe().unwrap();
    this_program.ancestors().nth(2).unwrap().to_owned()
}

/// The `linger` command. Cargo builds it for the tests and benchmarks of the root package only.
pub fn linger_path() -> PathBuf {
    profile_folder().join("linger")
}

/// `target/tmp`, where tests keep their files.
pub fn scratch_folder() -> PathBuf {
    let folder = profile_folder().with_file_name("tmp");
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

/// Opens the user's artefact cache, and installs the host packages that its builds need.
#[track_caller]
pub fn cache(extra_packages: &[&str]) -> Cache {
    need_host_packages(extra_packages);
    Cache::open(Arc::new(|_| ())).unwrap()
}

/// Asks the person at the terminal whether `command` may install packages.
pub fn ask(command: &str) -> bool {
    // The test harness would capture the output of `eprintln`.
    writeln!(io::stderr().lock(), "Run this now? [y/N]\n  {command}").unwrap();
    let answer = io::stdin().lines().next();
    matches!(answer, Some(Ok(line)) if line.trim().eq_ignore_ascii_case("y"))
}

/// Installs linger's own host packages and `extra`, as linger would, or fails the test.
#[track_caller]
pub fn need_host_packages(extra: &[&str]) {
    if let Err(error) = linger_pipeline::ensure_host_packages(extra, &ask) {
        panic!("{error}");
    }
}

/// Compiles `tests/guest/NAME.c` to `program`.
pub fn compile(name: &str, program: &Path) {
    std::fs::create_dir_all(program.parent().unwrap()).unwrap();
    let mut gcc = Command::new("gcc");
    gcc.args(["-O1", "-g", "-Wall", "-Werror", "-o"])
        .arg(program);
    if name.ends_with("32_bit") {
        gcc.args([
            "-m32",
            "-static",
            "-nostdlib",
            "-ffreestanding",
            "-fno-pie",
            "-fno-stack-protector",
        ]);
    }
    gcc.arg(format!("-I{ROOT}/client"));
    gcc.arg(format!("{ROOT}/tests/guest/{name}.c"));
    assert!(gcc.status().unwrap().success(), "{gcc:?}");
}

//! A kill, a full disk, a concurrent run or a hostile guest damages neither the store nor the cache.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use linger_support::{Answer, PASSWORD, Site};

const RUN: [&str; 2] = ["run", "scenario.toml"];

/// The run has so many rows that a test can kill linger while it is storing them.
fn site_with_a_run() -> Site {
    let site = Site::new();
    let command = r#"perl -e '$_ = <STDIN>; print "$_-" x 10000' >/run/x"#;
    let scenario = format!(
        "steps = [{{ run = '''{command}''', stdin = '{{{{pw}}}}' }}, {{ snapshot = 'a' }}]
         secrets.pw = '{PASSWORD}'"
    );
    site.write("scenario.toml", scenario);
    Answer::of(&mut site.command(&RUN)).expect(0);
    site
}

/// Asserts that the store is intact, and holds `runs` complete copies of the same run.
fn assert_whole(site: &Site, runs: usize) {
    // This also rolls back what a killed run left.
    site.linger(&["where"]).expect(0);
    assert_eq!(site.value::<String>("PRAGMA integrity_check"), "ok");
    let rows: Vec<i64> =
        site.column("SELECT (SELECT count(*) FROM residue WHERE run = name) FROM runs");
    assert!(rows[0] >= 10_000);
    assert_eq!(rows, vec![rows[0]; runs]);
}

fn start(site: &Site, cache: &Path) -> Child {
    let mut command = site.command(&RUN);
    command.env("LINGER_CACHE", cache).stdout(Stdio::null());
    command
        .stderr(fs::File::create(site.path("log")).unwrap())
        .spawn()
        .unwrap()
}

#[test]
fn kill_9_at_any_stage_leaves_the_store_and_the_cache_usable() {
    let site = site_with_a_run();
    let cache = site.cache_without_boots();
    let said = |words: &str| {
        fs::read_to_string(site.path("log"))
            .unwrap()
            .contains(words)
    };
    let is_saving_boot = || {
        let mut unfinished = fs::read_dir(cache.join("unfinished"))
            .into_iter()
            .flatten()
            .flatten();
        unfinished.any(|it| it.path().join("entry/files/machine").exists())
    };
    let stages: [&dyn Fn() -> bool; 4] = [
        &|| said("Booting"),
        &is_saving_boot,
        &|| said("step 2/2"),
        &|| site.path("linger.db-journal").exists(),
    ];
    for has_come in stages {
        let mut linger = start(&site, &cache);
        while !has_come() {
            assert!(linger.try_wait().unwrap().is_none(), "the stage never came");
            thread::sleep(Duration::from_millis(1));
        }
        linger.kill().unwrap();
        linger.wait().unwrap();
        assert_whole(&site, 1);
    }
    assert!(start(&site, &cache).wait().unwrap().success());
    assert_whole(&site, 2);
}

/// Runs the scenario with a limit on the size of files, which makes writes fail as a full disk does
/// and needs no mount.
fn run_with_room(site: &Site, cache: &Path, bytes: u64) -> Answer {
    let mut command = Command::new("env");
    command.args([
        "--ignore-signal=XFSZ",
        "prlimit",
        &format!("--fsize={bytes}"),
    ]);
    command.arg(env!("CARGO_BIN_EXE_linger")).args(RUN);
    Answer::of(
        command
            .env("LINGER_CACHE", cache)
            .current_dir(site.path("")),
    )
}

fn assert_a_full_disk_spares_the_store(site: &Site, cache: &Path, earlier_runs: usize) {
    let store_size = site.path("linger.db").metadata().unwrap().len();
    run_with_room(site, cache, store_size + 100_000)
        .expect(3)
        .says("disk");
    // Our read-only connection cannot roll the failed write back, but any command does.
    site.linger(&["where"]).expect(0);
    let sizes: Vec<i64> = site.column(
        "SELECT (SELECT count(*) FROM residue WHERE run = name) FROM runs WHERE status = 0",
    );
    assert!(sizes[0] >= 10_000);
    assert_eq!(sizes, vec![sizes[0]; earlier_runs]);
    assert_eq!(site.value::<String>("PRAGMA integrity_check"), "ok");
}

#[test]
fn a_full_disk_leaves_the_store_usable() {
    let cache = linger_support::cache(&[]);
    assert_a_full_disk_spares_the_store(&site_with_a_run(), cache.root(), 1);
}

#[test]
#[ignore = "boots three guests each time; the test above is its short form"]
fn a_full_disk_leaves_the_store_and_the_cache_usable() {
    let site = site_with_a_run();
    let cache = site.cache_without_boots();
    run_with_room(&site, &cache, 1 << 20)
        .expect(3)
        .says("Building the initramfs failed");
    let mut other_boot = site.command(&[
        "run",
        "scenario.toml",
        "--append",
        "quiet",
        "--store",
        "other.db",
    ]);
    Answer::of(other_boot.env("LINGER_CACHE", &cache)).expect(0);
    run_with_room(&site, &cache, 16 << 20)
        .expect(3)
        .says("cannot save the booted machine");
    assert!(start(&site, &cache).wait().unwrap().success());
    assert_a_full_disk_spares_the_store(&site, &cache, 2);
}

#[test]
fn two_runs_at_once_share_a_cache_and_a_store() {
    let site = site_with_a_run();
    let cache = site.cache_without_boots();
    for mut linger in [start(&site, &cache), start(&site, &cache)] {
        assert!(linger.wait().unwrap().success());
    }
    assert_whole(&site, 3);
}

/// Returns the answer, and the peak resident memory of linger or its emulator in MiB.
fn with_peak(site: &Site, command: &str) -> (Answer, u64) {
    let scenario = format!(
        "steps = [{{ run = '''{command}''', stdin = '{{{{pw}}}}', timeout = '1h' }}, {{ snapshot = 'a' }}]
         guest.memory_mib = 128\nsecrets.pw = '{PASSWORD}'"
    );
    site.write("scenario.toml", scenario);
    linger_support::need_host_packages(&["time"]);
    let mut time = Command::new("/usr/bin/time");
    time.args([
        "--quiet",
        "--format=%M",
        "--output=peak",
        env!("CARGO_BIN_EXE_linger"),
    ]);
    let answer = Answer::of(time.args(RUN).current_dir(site.path("")));
    let kib: u64 = fs::read_to_string(site.path("peak"))
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    (answer, kib >> 10)
}

/// Asserts that `command` ends with `status`, and takes under `more_mib` more than a calm guest does.
fn assert_memory_is_bounded(command: &str, status: i32, more_mib: u64) {
    let site = Site::new();
    let (answer, calm) = with_peak(&site, "cat >/run/x");
    answer.expect(0);
    let (answer, peak) = with_peak(&site, command);
    answer
        .expect(status)
        .says(if status == 0 { "pw" } else { "past the limit" });
    assert!(
        peak < calm + more_mib,
        "{command}: {peak} MiB against {calm}"
    );
}

/// The command fills the free RAM with derived taint: 40 MiB, and as much again of shadow.
#[test]
fn a_guest_that_taints_all_its_ram_stays_within_bounded_memory() {
    let command = r#"perl -e '$n ^= $_ for split //, <STDIN>; $n x= 40 << 20' "#;
    assert_memory_is_bounded(command, 0, 130);
}

#[test]
#[ignore = "slow; the test of a guest that taints all its RAM is its short form"]
fn a_guest_that_floods_its_output_stays_within_bounded_memory() {
    let command = "cat >/run/x; yes | head -c 300K >/dev/ttyS0; yes | head -c 20M";
    assert_memory_is_bounded(command, 0, 40);
}

/// Each character would be a row.
#[test]
#[ignore = "slow; the test of a guest that taints all its RAM is its short form"]
fn a_guest_with_millions_of_copies_is_stopped_within_bounded_memory() {
    let command = r#"perl -e '$n = substr(<STDIN>, 0, 1) . "-"; $n x= 20 << 20' "#;
    assert_memory_is_bounded(command, 3, 1500);
}

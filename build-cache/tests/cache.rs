use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

use linger_build_cache::{Cache, Key, Stage, files};
use tempfile::TempDir;

fn open(folder: &TempDir) -> Cache {
    Cache::open_at(folder.path(), Arc::new(|_| {})).unwrap()
}

fn shell(stage: &Stage, script: &str) -> linger_build_cache::Result<()> {
    stage.run(Command::new("sh").args(["-c", script]).arg(stage.output()))
}

#[test]
fn an_artefact_is_built_once_for_each_set_of_inputs() {
    let (folder, builds) = (TempDir::new().unwrap(), AtomicUsize::new(0));
    let get = |inputs: [&str; 2]| {
        let key = Key::new("test", "a").inputs(inputs);
        let built = open(&folder).artefact(&key, "Testing", |stage| {
            builds.fetch_add(1, Ordering::Relaxed);
            files::write(&stage.output().join("file"), inputs[0])
        });
        fs::read_to_string(built.unwrap().join("file")).unwrap()
    };
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(get(["ab", "c"]), "ab"));
        }
    });
    assert_eq!(builds.load(Ordering::Relaxed), 1);
    assert_eq!(get(["a", "bc"]), "a");
}

#[test]
fn a_failed_build_shows_its_log_and_leaves_nothing() {
    let folder = TempDir::new().unwrap();
    let (cache, key) = (open(&folder), Key::new("test", "a"));
    let failed = cache.artefact(&key, "Testing", |stage| {
        shell(stage, "touch $0/half; seq 1000 1100; exit 4")
    });
    let message = failed.unwrap_err().to_string();
    assert!(
        message.contains("| 1100") && !message.contains("| 1001"),
        "{message}"
    );
    let log = &files::list(&folder.path().join("logs")).unwrap()[0];
    assert!(message.contains(log.to_str().unwrap()), "{message}");
    assert!(fs::read_to_string(log).unwrap().contains("1001"));

    let built = cache
        .artefact(&key, "Testing", |stage| shell(stage, "touch $0/whole"))
        .unwrap();
    assert_eq!(files::list(&built).unwrap(), [built.join("whole")]);
}

#[test]
fn no_process_outlives_its_command() {
    let folder = TempDir::new().unwrap();
    let script = "setsid sleep 1000 >/dev/null 2>&1 & printf %s $! >$0/pid";
    let built = open(&folder).artefact(&Key::new("test", "a"), "Testing", |stage| {
        shell(stage, script)
    });
    let pid = fs::read_to_string(built.unwrap().join("pid")).unwrap();
    let command = fs::read_to_string(format!("/proc/{pid}/cmdline"));
    assert_eq!(command.unwrap_or_default(), "");
}

//! Tests the agent natively on the host. Each program keeps one marked array alive.

use std::fs::{self, File};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use linger_support::jdk::Jdk;
use linger_support::{Answer, Site};

use crate::native::{COLLECTORS, HOST, PROGRAMS, Waiting};

const VERIFIED: &str =
    "-XX:+UnlockDiagnosticVMOptions -XX:+VerifyBeforeGC -XX:+VerifyDuringGC -XX:+VerifyAfterGC";

fn marks(agent: Option<&str>, line: &str) -> usize {
    Waiting::start(&mut HOST.java(agent, line)).marks()
}

#[track_caller]
fn wait_until(holds: impl Fn() -> bool) {
    let comes = (0..1200).any(|_| {
        sleep(Duration::from_millis(50));
        holds()
    });
    assert!(comes, "the condition did not hold within a minute");
}

#[test]
fn only_the_live_copy_is_left_however_the_others_became_garbage() {
    for way in [
        "evacuated",
        "among-the-living",
        "promoted-then-compacted",
        "humongous",
        "under-a-moved-array",
        "histogram",
    ] {
        for collector in COLLECTORS {
            let line = format!("{collector} Leave {way}");
            assert!(marks(None, &line) > 5, "{line}");
            assert_eq!(marks(Some(""), &line), 1, "{line}");
        }
    }
}

#[test]
#[ignore = "slow; the first test is its short form"]
fn other_layouts_of_objects_are_understood() {
    for layout in [
        "-XX:-UseCompressedClassPointers -Xshare:off",
        "-XX:ObjectAlignmentInBytes=64",
    ] {
        let line = format!("-XX:+UseG1GC {layout} {VERIFIED} Leave under-a-moved-array");
        assert!(marks(None, &line) > 5, "{line}");
        assert_eq!(marks(Some(""), &line), 1, "{line}");
    }
}

#[test]
#[ignore = "slow; the first test is its short form"]
fn the_heap_passes_verification_under_stress() {
    for collector in COLLECTORS {
        // The heap starts small, so that it grows and shrinks.
        let line = format!("{collector} {VERIFIED} -Xms8m Stress 20000");
        let stress = Waiting::start(&mut HOST.java(Some("threads=3"), &line));
        assert_eq!(stress.marks(), 1, "{line}");
    }
}

#[test]
fn a_heap_that_shrinks_gives_only_zeros_to_the_kernel() {
    let site = Site::new();
    let (watcher, log) = (site.path("watcher.so"), site.path("log"));
    let mut build = Command::new("gcc");
    build.args(["-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-o"]);
    build.arg(&watcher).arg("watch_uncommit.c");
    Answer::of(build.current_dir(PROGRAMS)).expect(0);
    let says = |words| fs::read_to_string(&log).unwrap().contains(words);

    for collector in COLLECTORS {
        for (agent, expected) in [(None, "a mark"), (Some(""), "a megabyte")] {
            let mut java = HOST.java(agent, &format!("{collector} -Xms8m Leave shrunk"));
            java.env("LD_PRELOAD", &watcher);
            let program = Waiting::start(java.stderr(File::create(&log).unwrap()));
            wait_until(|| says(expected));
            drop(program);
            assert_eq!(says("a mark"), agent.is_none(), "{collector}");
        }
    }
}

#[test]
fn forced_collections_bound_the_life_of_tenured_garbage() {
    for collector in COLLECTORS {
        // A busy program is never idle for a minute, and its own collections are all young.
        for (way, in_vain, enough) in [
            ("idle", "", "idle=100ms"),
            ("busy", "idle=60s", "every=100ms"),
        ] {
            let line = format!("{collector} -XX:+DisableExplicitGC Leave {way}");
            let [without, with] =
                [in_vain, enough].map(|it| Waiting::start(&mut HOST.java(Some(it), &line)));
            wait_until(|| with.marks() == 1);
            assert!(without.marks() > 1000, "{line}");
        }
    }
}

#[test]
fn unknown_collectors_options_and_versions_are_refused_with_the_reason() {
    let refused = |java: &mut Command, reason| {
        let answer = Answer::of(java).expect(1).says("zero-jvm: ").says(reason);
        assert!(!answer.stderr.contains("OpenJDK Runtime"), "the JVM ran");
    };
    let named_twice = format!("{} -version", HOST.agent("threads=1"));
    Answer::of(&mut HOST.java(Some("idle=1s,every=5s"), &named_twice))
        .expect(0)
        .says("OpenJDK Runtime");
    for collector in ["Parallel", "Z", "Shenandoah"] {
        let line = format!("-XX:+Use{collector}GC -version");
        refused(&mut HOST.java(Some(""), &line), "collector is not known");
    }
    for option in ["idle=5", "idle=0s", "every=-1s", "threads=999", "fast"] {
        refused(&mut HOST.java(Some(option), "-version"), option);
    }
    let mut newer = Jdk::new(&HOST.cache, 25).java();
    newer.args([&HOST.agent(""), "-version"]);
    refused(&mut newer, "this is HotSpot 25");
}

//! Tests the measured lifetimes of heap data, and the layer that zeroes the heap.

use std::process::Command;

use linger_support::{Answer, PASSWORD, Site, compile, need_host_packages};

#[test]
fn lifetimes_are_those_that_the_program_was_built_to_have() {
    let site = Site::in_both_modes();
    compile("known_lifetimes", &site.path("known"));
    let answer = site.linger(&["exec", "--lifetimes", "known", "./known"]);
    answer.expect(0).says("reused (known_lifetimes.c:10)");
    let of = |name: &str, columns: &str| -> String {
        site.value(&format!(
            "SELECT concat_ws(' ', {columns}) FROM lifetimes WHERE site LIKE '{name} %'"
        ))
    };
    let counts = "allocated, written, freed, overwritten, holes";
    for (name, expected) in [
        ("reused", "512 400 400 300 0"),
        ("with_hole", "512 300 300 0 100"),
        ("never_written", "300 0 0 0 0"),
        ("unmapped", "1048576 1048576 1048576 1048576 0"),
    ] {
        assert_eq!(of(name, counts), expected, "{name}");
    }
    assert_eq!(
        ["aligned", "grown"].map(|it| of(it, "allocated, written")),
        ["40 10", "5000 10"]
    );

    let seconds =
        "round(ideal_mean_ns / 1e9), round(secure_mean_ns / 1e9), round(natural_mean_ns / 1e9)";
    assert_eq!(
        ["reused", "unmapped"].map(|it| of(it, seconds)),
        ["1.0 3.0 7.0", "0.0 3.0 7.0"]
    );
    let ended = ["written", "overwritten", "freed"]
        .map(|it| site.value::<i64>(&format!("SELECT {it} FROM lifetimes WHERE site IS NULL")));
    let plotted = "SELECT sum(bytes) FROM lifetime_spread GROUP BY span ORDER BY span";
    assert_eq!(site.column::<i64>(plotted), ended);
    let page = site.linger(&["report", "-o", "-"]).expect(0).stdout;
    assert_eq!(page.matches("<polyline").count(), 3);
    // Some bytes were never overwritten, so that curve does not reach the floor.
    assert_eq!(page.matches(" 800,200.0\"").count(), 2);

    let answer = site.linger(&["exec", "--lifetimes", "absent", "./known"]);
    answer.expect(3).says("no process named absent");
}

#[test]
fn the_heap_layer_zeroes_what_is_freed_in_every_way() {
    need_host_packages(&["g++"]);
    let site = Site::new();
    let source = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/guest/free_in_every_way.cpp"
    );
    let mut build = Command::new("g++");
    build.args(["-O0", "-g", "-Wall", "-Werror", source, "-o"]);
    Answer::of(build.arg(site.path("program"))).expect(0);
    let line =
        format!("exec --secret pw={PASSWORD} --file /etc/key={{{{pw}}}} --allow region!='heap'");
    let exec =
        |more: &[&str]| site.linger(&Vec::from_iter(line.split(' ').chain(more.iter().copied())));

    exec(&["./program"]).expect(1);
    let ways: i64 = site
        .value("SELECT count(DISTINCT flow_id) FROM residue WHERE in_program AND region = 'heap'");
    assert!(ways >= 6, "{ways}");
    let answer = exec(&["--layer", "heap", "./program"]).expect(0);
    assert!(!answer.stderr.contains("cannot reach"));

    Answer::of(build.arg("-static")).expect(0);
    let answer = exec(&["--layer", "heap", "./program"]);
    answer.expect(1).says("`heap` cannot reach ./program");
}

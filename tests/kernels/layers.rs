//! Tests the scenarios that show what each layer of wiping removes.

use std::os::unix::fs::symlink;

use linger_support::{Site, secure_kernel};

use crate::ROOT;

#[test]
#[ignore = "slow; heap.rs and stack.rs of tests/system are its short form"]
fn each_layer_removes_a_copy_that_the_others_leave() {
    let site = Site::new();
    for (name, options, left) in [
        ("no-heap", "--layer stack", "heap freed open_session"),
        ("no-stack", "--layer heap", "stack live verify"),
        (
            "no-periodic",
            "--layer heap --layer stack --append secure_dealloc.user_stacks=0",
            "stack dead-stack dprintf",
        ),
        ("all", "--layer heap --layer stack", ""),
    ] {
        let kernel = secure_kernel();
        let line = format!("check server-layers --kernel {kernel} --name {name} {options}");
        let status = i32::from(name == "no-periodic");
        site.linger(&Vec::from_iter(line.split(' '))).expect(status);
        let found: Vec<String> = site.column(&format!(
            "SELECT DISTINCT concat_ws(' ', region, state, (
                 SELECT function FROM frames WHERE flow_id = x.flow_id AND function IN ('open_session', 'verify', 'dprintf')
             )) FROM residue AS x WHERE run = '{name}' AND snapshot = 'waiting' AND readable"
        ));
        assert_eq!(found.join(", "), left, "{name}");
    }
    let skipped = "SELECT message FROM checks WHERE run = 'no-heap' AND verdict = 'skipped'";
    assert_eq!(site.value::<String>(skipped), "only with the layer `heap`");
}

/// Checks `stamps` with only 2 MB of stamps, and with one day that lasts a minute.
fn short_stamps(site: &Site, kernel: &str) {
    let lines = include_str!("../../scenarios/stamps.toml").lines();
    let lines = lines.filter(|line| !line.contains("/root/day") || line.contains("/root/day 1\""));
    let scenario = Vec::from_iter(lines).join("\n");
    site.write(
        "stamps.toml",
        scenario.replace("stamp 64", "stamp 2").replace("24h", "1m"),
    );
    symlink(format!("{ROOT}/scenarios/stamps"), site.path("stamps")).unwrap();
    site.linger(&["check", "stamps.toml", "--kernel", kernel])
        .expect(0);
}

#[test]
fn stamps_are_counted_placed_and_plotted() {
    assert_stamps_are_counted_placed_and_plotted("debian");
}

pub fn assert_stamps_are_counted_placed_and_plotted(kernel: &str) {
    let site = Site::new();
    short_stamps(&site, kernel);
    let copies = |snapshot: &str| -> i64 {
        site.value(&format!(
            "SELECT coalesce(sum(copies), 0) FROM residue WHERE snapshot = '{snapshot}'"
        ))
    };
    // The shell that ends the step takes some pages, and some stamps cross a page's edge.
    let freed = copies("freed");
    assert!((90_000..100_010).contains(&freed), "{freed}");
    assert!(copies("day 1") < freed);
    assert!(
        site.value::<i64>("SELECT count(*) FROM residue WHERE snapshot = 'freed'") < freed / 20
    );
    site.assert_readable_bytes_are_accounted_for();

    let page = site.linger(&["report", "-o", "-"]).expect(0).stdout;
    assert!(page.contains(&format!("<th>All</th><th>{freed}</th>")) && page.contains("<polyline"));
}

#[test]
#[ignore = "slow; the test of a freed page in series.rs is its short form"]
fn on_secure_no_stamp_survives_the_deadline() {
    let site = Site::new();
    short_stamps(&site, secure_kernel());
    assert_eq!(site.bytes("true"), 0);
}

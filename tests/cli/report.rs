//! `linger report`, as Chromium shows it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::LazyLock;

use linger_support::need_host_packages;
use serde_json::{Value, json};

use crate::support::*;

const HOSTILE_NAME: &str = "<script>document.title='ran'</script>\"><img src=x>";

/// What `probe.js` saw in the report of one run, and in the report of two. Chromium is slow to
/// start, so it loads both reports at once.
static SEEN: LazyLock<[Value; 2]> = LazyLock::new(|| {
    let single = TempStore::with_run(&traced(HOSTILE_NAME));
    let (pair, mut wiped) = (TempStore::with_run(&traced("server")), traced("server"));
    wiped.snapshots[1].rows.clear();
    pair.save(&new_run(&scenario(""), &wiped));
    let seen = seen_in_chromium(&[
        printed(&single, &["report", "-o", "-"]),
        printed(&pair, &["report", "-o", "-", "demo-1", "demo-2"]),
    ]);
    serde_json::from_value(seen).unwrap()
});

/// Loads each page in a frame of its own, and returns an array of what `probe.js` saw in them.
fn seen_in_chromium(pages: &[String]) -> Value {
    need_host_packages(&["chromium"]);
    let frame = |page: &String| {
        let probed = format!("{page}<script>{}</script>", include_str!("probe.js"));
        let quoted = probed.replace('&', "&amp;").replace('"', "&quot;");
        format!("<iframe srcdoc=\"{quoted}\"></iframe>")
    };
    let frames = String::from_iter(pages.iter().map(frame));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("frames.html");
    fs::write(&path, format!("{}{frames}", include_str!("frames.html"))).unwrap();
    let output = Command::new("chromium")
        .args(["--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"])
        .args(["--disable-background-networking", "--user-data-dir=profile"])
        .arg(format!("file://{}", path.display()))
        .current_dir(&folder)
        .output()
        .unwrap();
    let dom = String::from_utf8(output.stdout).unwrap();
    let seen = dom
        .split("<xmp>")
        .nth(1)
        .and_then(|it| it.split('<').next());
    parse(seen.unwrap_or_else(|| panic!("{dom}{}", String::from_utf8_lossy(&output.stderr))))
}

#[test]
fn the_report_draws_filters_and_keeps_a_name_as_text() {
    let holder = json!(hex::encode(HOSTILE_NAME));
    assert_eq!(
        SEEN[0],
        json!({
            "title": "demo-1 - linger",
            "scripts": 2,
            "loaded": 0,
            "holder": holder,
            "bars": 3,
            "nodes": 3,
            "edges": 2,
            "cells": 2,
            "columns": 1,
            "changes": [],
            "rows": ["row-1", "row-2"],
            "byFunction": ["row-2"],
            "bySnapshot": ["row-1"],
            "stack": ["memcpy", "strdup", "parse", "main"],
        })
    );
}

#[test]
fn the_report_is_private_and_masked_unless_told_to_reveal() {
    let site = TempStore::with_run(&traced(SECRET));
    let path = site.folder.path().join("a.html");
    for (arguments, is_shown) in [(&[][..], false), (&["--reveal"], true)] {
        printed(&site, &[&["report", "-o", "a.html"], arguments].concat());
        let page = fs::read_to_string(&path).unwrap();
        assert_eq!(page.contains(SECRET), is_shown);
        assert_eq!(page.contains("5a 71 37 76"), is_shown);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn two_runs_stand_side_by_side_under_their_changes() {
    let seen = &SEEN[1];
    assert_eq!(seen["columns"], 2);
    assert_eq!(seen["changes"], json!(["unchanged", "gone"]));
    // Each side has its own filter.
    assert_eq!(seen["byFunction"], json!(["row-2", "row-3"]));
}

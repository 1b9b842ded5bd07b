//! `linger report`, as Chromium shows it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use crate::support::*;
use crate::system::need_host_packages;

/// Gives what `probe.js` saw in the report.
fn seen_in_chromium(site: &Site, runs: &[&str]) -> serde_json::Value {
    need_host_packages(&["chromium"]);
    let folder = site.folder.path();
    let page = printed(site, &[&["report", "-o", "-"], runs].concat());
    let probe = include_str!("probe.js");
    fs::write(
        folder.join("a.html"),
        format!("{page}<script>{probe}</script>"),
    )
    .unwrap();
    let output = Command::new("chromium")
        .args(["--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"])
        .args(["--disable-background-networking", "--user-data-dir=profile"])
        .arg(format!("file://{}/a.html", folder.display()))
        .current_dir(folder)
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
    let name = "<script>document.title='ran'</script>\"><img src=x>";
    let seen = seen_in_chromium(&Site::with_run(&traced(name)), &[]);
    let holder = json!(hex::encode(name));
    assert_eq!(
        seen,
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
    let site = Site::with_run(&traced(SECRET));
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
    let (site, mut wiped) = (Site::with_run(&traced("server")), traced("server"));
    wiped.snapshots[1].rows.clear();
    site.save(&new_run(&scenario(""), &wiped));
    let seen = seen_in_chromium(&site, &["demo-1", "demo-2"]);
    assert_eq!(seen["columns"], 2);
    assert_eq!(seen["changes"], json!(["unchanged", "gone"]));
    // Each side has its own filter.
    assert_eq!(seen["byFunction"], json!(["row-2", "row-3"]));
}

//! `linger query`, with no terminal.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn query_prints_every_type_in_every_format() {
    let site = TempStore::with_run(&findings(vec![], vec![]));
    let sql = "SELECT NULL AS a, -1 AS b, 0.5 AS c, 'x,\"y' AS d, x'41ff0a' AS e, 2 AS e";
    let query = |format| printed(&site, &["query", sql, "--format", format]);
    assert_eq!(
        query("table"),
        "a   b    c  d     e        e\n   -1  0.5  x,\"y  A\\xff\\n  2\n"
    );
    assert_eq!(query("csv"), "a,b,c,d,e,e\n,-1,0.5,\"x,\"\"y\",41ff0a,2\n");
    assert_eq!(
        parse(&query("json")),
        json!([{ "a": null, "b": -1, "c": 0.5, "d": "x,\"y", "e": "41ff0a", "e:1": 2 }])
    );
    assert_eq!(
        printed(
            &site,
            &["--format", "json", "query", "SELECT * FROM losses"]
        ),
        "[]\n"
    );
    assert_bad_input(
        linger(&site, &["query", "SELECT * FROM residu"]),
        "the views are",
    );
    assert_bad_input(linger(&site, &["query", "DELETE FROM _runs"]), "only read");
}

#[test]
fn query_reads_standard_input() {
    let site = TempStore::with_run(&findings(vec![], vec![]));
    let path = site.folder.path().join("q.sql");
    fs::write(&path, "\u{feff}-- the last run\r\nSELECT :run AS r;\r\n").unwrap();
    let answer = Answer::of(command(&site, &["query"]).stdin(fs::File::open(path).unwrap()));
    assert_eq!(answer.stdout, "r\ndemo-1\n", "{}", answer.stderr);
}

#[test]
fn text_from_the_guest_stays_text() {
    let name = "=1+1\u{1b}[2J\u{9b}\u{202e}";
    let site = TempStore::with_run(&findings(vec![], vec![copy(0, Some(name))]));
    let query = |format| {
        printed(
            &site,
            &["query", "SELECT process FROM residue", "--format", format],
        )
    };
    let error = linger(&site, &["where", name]).stderr;
    for output in [
        query("table"),
        query("json"),
        printed(&site, &["where"]),
        error,
    ] {
        assert!(output.contains("=1+1\\u"), "{output}");
        assert!(
            !output.contains(['\u{1b}', '\u{9b}', '\u{202e}']),
            "{output:?}"
        );
    }
    assert_eq!(parse(&query("json"))[0]["process"], name);
    assert_eq!(query("csv"), format!("process\n'{name}\n"));
}

#[test]
fn named_queries_are_listed_and_answer() {
    let site = TempStore::with_run(&traced("server"));
    let list = printed(&site, &["list"]);
    for (name, rows) in [
        ("after-exit", 1),
        ("longest-lived", 2),
        ("by-writer", 2),
        ("survivors", 2),
        ("on-disk", 0),
        ("left-the-machine", 0),
    ] {
        assert!(list.contains(name), "{list}");
        let found = printed(&site, &["query", "--named", name, "--format", "json"]);
        assert_eq!(parse(&found).as_array().unwrap().len(), rows, "{name}");
    }
    assert_bad_input(linger(&site, &["query", "--named", "on-disc"]), "on-disk");
}

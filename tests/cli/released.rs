//! Tests stores that earlier releases wrote from real runs. Every later release must read them in full.

use std::fs;

use rusqlite::Connection;

use crate::support::*;

const FORMAT_6: &[u8] = include_bytes!("released/format-6.db");
const STORES: [&[u8]; 2] = [FORMAT_6, include_bytes!("released/format-7.db")];

fn site_with(store: &[u8]) -> TempStore {
    let site = TempStore::empty();
    fs::write(&site.store, store).unwrap();
    site
}

fn strings(connection: &Connection, sql: &str) -> Vec<String> {
    let mut statement = connection.prepare(sql).unwrap();
    let rows = statement.query_map([], |row| row.get(0)).unwrap();
    rows.map(Result::unwrap).collect()
}

#[test]
fn every_view_of_a_released_store_keeps_its_columns_and_rows() {
    for store in STORES {
        let [untouched, opened, migrated] = [store; 3].map(site_with);
        // Merging no store migrates the file, and adds nothing to it.
        linger_queries::merge(&migrated.store, &[]).unwrap();
        assert!(store != FORMAT_6 || fs::read(&migrated.store).unwrap() != store);
        let then = Connection::open(&untouched.store).unwrap();
        let views = strings(&then, "SELECT name FROM sqlite_schema WHERE type = 'view'");
        assert!(views.contains(&"residue".to_owned()));
        for view in views {
            let quoted =
                format!("SELECT 'quote(\"' || name || '\")' FROM pragma_table_info('{view}')");
            let line = strings(&then, &quoted).join(" || ',' || ");
            let sql = format!("SELECT {line} FROM {view} ORDER BY 1");
            let rows = strings(&then, &sql);
            assert!(!rows.is_empty(), "{view} proves nothing");
            assert!(opened.select(&sql) == rows, "{view} has changed");
            assert!(migrated.select(&sql) == rows, "{view} has changed on disk");
        }
    }
}

/// If a view gained a column that another one has, a query that joins the two and names that column
/// without its view would become ambiguous.
#[test]
fn no_released_view_gains_the_name_of_a_released_column() {
    let columns = |site: &TempStore| {
        let sql =
            "SELECT v.name || '.' || c.name FROM sqlite_schema AS v, pragma_table_info(v.name) AS c
                   WHERE v.type = 'view'";
        strings(&Connection::open(&site.store).unwrap(), sql)
    };
    for store in STORES {
        let [untouched, migrated] = [store; 2].map(site_with);
        linger_queries::merge(&migrated.store, &[]).unwrap();
        let (then, mut added) = (columns(&untouched), columns(&migrated));
        added.retain(|it| !then.contains(it));
        assert!(store != FORMAT_6 || added.contains(&"residue.material".to_owned()));
        added.retain(|it| {
            let (view, column) = it.split_once('.').unwrap();
            let (view, column) = (format!("{view}."), format!(".{column}"));
            then.iter().any(|it| it.starts_with(&view))
                && then.iter().any(|it| it.ends_with(&column))
        });
        assert_eq!(added, [""; 0]);
    }
}

#[test]
fn a_released_store_answers_and_takes_new_runs() {
    for store in STORES {
        let site = site_with(store);
        let first = "SELECT min(id) FROM residue WHERE readable AND writer IS NOT NULL";
        assert!(printed(&site, &["why", &site.select(first)[0]]).contains("entered"));
        for run in site.select("SELECT name FROM runs") {
            printed(&site, &["report", "--run", &run, "-o", "report.html"]);
        }
        let findings = findings(vec![], vec![copy(0, None)]);
        assert_eq!(site.save(&new_run(&scenario(""), &findings)), "demo-1");
    }
}

#[test]
fn the_stored_texts_of_format_6_are_printed_in_plain_words() {
    let site = site_with(FORMAT_6);
    let run_with = |view: &str, condition: &str| {
        site.select(&format!("SELECT run FROM {view} WHERE {condition}"))
            .remove(0)
    };
    let lossy = run_with("losses", "kind LIKE '% cannot be checked by search as %'");
    let passed = run_with("checks", "message LIKE 'let by %'");
    for (arguments, plain) in [
        (&["where", "--run", &lossy][..], "tracking skipped pin as"),
        (&["report", "-o", "-", &lossy], "tracking skipped pin as"),
        (&["report", "-o", "-", &passed], "found nothing (ignoring"),
    ] {
        let text = linger(&site, arguments).expect(0).says(plain).stdout;
        assert!(!text.contains("let by") && !text.contains("checked by search"));
    }
}

#[test]
fn a_run_of_format_6_does_not_seem_to_have_had_no_releases() {
    let site = site_with(FORMAT_6);
    let old = site
        .select("SELECT name FROM runs WHERE status = 0")
        .remove(0);
    let new = site.save(&new_run(&scenario(""), &traced("server")));
    (linger(&site, &["where", "--releases", "--run", &old]).expect(3))
        .says("did not look for releases");
    for arguments in [&["where"][..], &["report", "-o", "-"]] {
        let has_remark = |run: &str| {
            printed(&site, &[arguments, &["--run", run]].concat())
                .contains("did not look for releases")
        };
        assert!(has_remark(&old) && !has_remark(&new));
    }
}

#[test]
fn a_run_of_format_6_does_not_seem_to_have_had_no_findings() {
    let site = site_with(FORMAT_6);
    let old = site
        .select("SELECT name FROM runs WHERE status = 0")
        .remove(0);
    let new = site.save(&new_run(&scenario(""), &traced("server")));
    (linger(&site, &["diff", "--by-identity", &new, &old]).expect(3)).says("has no findings");
}

#[test]
fn a_run_of_format_6_is_not_replayed() {
    let site = site_with(FORMAT_6);
    let row = site
        .select("SELECT CAST(min(id) AS TEXT) FROM residue WHERE flow_id")
        .remove(0);
    for command in [&["debug", &row][..], &["dump", "-o", "core"]] {
        (linger(&site, command).expect(2)).says("did not record how it was made");
    }
    (linger(&site, &["debug", "--release", "1"]).expect(2)).says("the store has no release 1");
}

#[test]
fn format_6_gets_the_arguments_and_the_environment_from_its_remarks() {
    for (detail, strings) in [
        ("arguments", "arguments"),
        ("environment; found by search", "environment"),
        ("written by arguments (7)", "NULL"),
    ] {
        let site = site_with(FORMAT_6);
        let sql = "UPDATE _residue SET region = 'stack', detail = ?1 WHERE id = 1";
        Connection::open(&site.store)
            .unwrap()
            .execute(sql, [detail])
            .unwrap();
        assert_eq!(
            site.select("SELECT process_strings FROM residue WHERE id = 1"),
            [strings]
        );
    }
}

//! An answer about one run must not slow down as the store grows.

use linger_queries::NamedQuery;
use linger_support::made_up::*;
use rusqlite::Connection;

/// The steps of SQLite's plan that read a whole table.
fn scans(sql: &str) -> Vec<String> {
    let site = TempStore::with_run(&traced("server"));
    let connection = Connection::open(&site.store).unwrap();
    let mut plan = (connection.prepare(&format!("EXPLAIN QUERY PLAN {sql}"))).unwrap();
    let steps = plan.raw_query().mapped(|row| row.get::<_, String>(3));
    let steps = steps.map(Result::unwrap);
    steps.filter(|step| step.starts_with("SCAN")).collect()
}

#[test]
fn where_and_the_named_queries_scan_no_table() {
    let of_where = [
        include_str!("../sql/read/rows.sql"),
        include_str!("../sql/read/exposure.sql"),
        include_str!("../sql/read/masks.sql"),
        include_str!("../sql/read/untracked.sql"),
        include_str!("../sql/read/losses.sql"),
    ];
    let named = NamedQuery::ALL.iter().map(|query| query.sql);
    for sql in named.chain(of_where) {
        assert_eq!(scans(sql), [""; 0], "{sql}");
    }
}

#[test]
fn a_question_about_every_run_does_scan() {
    assert_eq!(scans("SELECT id FROM residue WHERE length > 8").len(), 1);
}

//! Runs the queries of docs/cookbook.md.

use linger_support::Site;

/// `site` holds a run of `apache-login`.
pub fn assert_every_query_finds_rows(site: &Site) {
    let page = include_str!("../../docs/cookbook.md");
    let blocks = page.split("```sql\n").skip(1);
    let queries: Vec<&str> = blocks.filter_map(|it| it.split("```").next()).collect();
    assert!(queries.len() >= 10);
    for sql in queries {
        let rows = site.linger(&["query", "--format", "json", sql]).expect(0);
        assert_ne!(rows.stdout.trim(), "[]", "{sql}");
    }
}

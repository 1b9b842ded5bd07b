//! Queries and assertions on the store of a [`Site`].

use rusqlite::types::FromSql;

use crate::Site;

impl Site {
    /// The first column of every row.
    #[track_caller]
    pub fn column<T: FromSql>(&self, sql: &str) -> Vec<T> {
        let store = self.store();
        let mut statement = store.prepare(sql).unwrap();
        let rows = statement.query_map([], |row| row.get(0)).unwrap();
        rows.map(Result::unwrap).collect()
    }

    /// The first column of a query that must give exactly one row.
    #[track_caller]
    pub fn value<T: FromSql>(&self, sql: &str) -> T {
        let mut values = self.column(sql);
        assert_eq!(values.len(), 1, "{sql}");
        values.remove(0)
    }

    pub fn losses(&self) -> Vec<String> {
        self.column("SELECT kind FROM losses")
    }

    /// The total length of the rows of `residue` that `condition` selects.
    #[track_caller]
    pub fn bytes(&self, condition: &str) -> i64 {
        self.value(&format!(
            "SELECT coalesce(sum(length), 0) FROM residue WHERE {condition}"
        ))
    }

    /// Counts the selected rows of `residue` that hold all of `secret`, plain and correctly tagged.
    #[track_caller]
    pub fn whole_copies(&self, secret: &[u8], condition: &str) -> i64 {
        let tags: Vec<u8> = (0..secret.len())
            .map(linger_taint_engine::tag::of_position)
            .collect();
        let (secret, tags) = (hex::encode(secret), hex::encode(tags));
        self.value(&format!(
            "SELECT count(*) FROM residue WHERE form = 'plain' AND instr(content, x'{secret}') > 0
             AND instr(content, x'{secret}') = instr(tags, x'{tags}') AND ({condition})"
        ))
    }

    /// Lists each flow from the source to the last row that `condition` selects, as "HOLDER by CALLER".
    #[track_caller]
    pub fn chain(&self, condition: &str) -> Vec<String> {
        self.column(&format!(
            "WITH RECURSIVE chain AS (
                 SELECT * FROM flows WHERE id = (SELECT max(flow_id) FROM residue WHERE {condition})
                 UNION ALL SELECT flows.* FROM flows JOIN chain ON flows.id = chain.parent
             )
             SELECT concat_ws(' ', medium, process, region, 'by', caller) FROM chain ORDER BY id"
        ))
    }

    /// Asserts that the chain starts at the first of `hops`, and passes through the rest in order.
    #[track_caller]
    pub fn assert_chain(&self, condition: &str, hops: &[&str]) {
        let chain = self.chain(condition);
        let mut rest = chain.iter();
        let passes = hops.iter().all(|hop| rest.any(|flow| flow.contains(hop)));
        assert!(passes && chain[0].contains(hops[0]), "{chain:#?}");
    }

    /// Asserts that at least 99% of the readable bytes have a known owner and a known writer.
    #[track_caller]
    pub fn assert_readable_bytes_are_accounted_for(&self) {
        let known = self.bytes("readable AND owner != 'unknown' AND writer IS NOT NULL");
        assert!(known > 0 && 100 * known >= 99 * self.bytes("readable"));
    }
}

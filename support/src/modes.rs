//! Checks elastic tracking against `--tracking always`, which is the reference.
//!
//! A second play doubles a test's time, so only tests of taint itself ask for it, with
//! `Site::in_both_modes`. `.ci/full` sets `LINGER_TEST_BOTH_MODES=1`, which turns it on for all.

use std::path::Path;

use rusqlite::Connection;

/// The store of the reference run, inside the site.
const REFERENCE_STORE: &str = "always.db";
pub const REFERENCE_OPTIONS: [&str; 4] = ["--tracking", "always", "--store", REFERENCE_STORE];

/// The views and columns that must be the same in both modes.
const COMPARED: [(&str, &str); 6] = [
    ("snapshots", "run, name, guest_ns, instructions"),
    (
        "residue",
        "run, snapshot, secret, place, address, length, content, tags, form, encoding, owner, pid, vaddr,
         region, state, stack, written_ns, overwritten_ns, in_program, freed_by",
    ),
    ("releases", "run, guest_ns, kind, address, length, content, freed_by, cleared_ns"),
    ("packets", "run, seq, guest_ns, content, tainted"),
    ("faults", "run, guest_ns, vaddr, stack, secret, tainted_bytes, reached_secret"),
    ("losses", "run, kind, count"),
];

pub fn are_both_forced() -> bool {
    std::env::var_os("LINGER_TEST_BOTH_MODES").is_some_and(|it| it == "1")
}

/// Asserts that each run of the reference store in `folder` has the same rows in `store`.
pub fn assert_like_reference(store: &Connection, folder: &Path) {
    let reference = folder.join(REFERENCE_STORE);
    store
        .execute("ATTACH ? AS reference", [reference.to_str()])
        .unwrap();
    for (view, columns) in COMPARED {
        let of = |schema| {
            format!(
                "SELECT {columns} FROM {schema}.{view} WHERE run IN (SELECT name FROM reference.runs)"
            )
        };
        for (one, other) in [("main", "reference"), ("reference", "main")] {
            let sql = format!("SELECT count(*) FROM ({} EXCEPT {})", of(one), of(other));
            let differing: i64 = store.query_one(&sql, [], |row| row.get(0)).unwrap();
            assert_eq!(differing, 0, "{sql}");
        }
    }
}

//! Copies the runs of other stores into one store. If any of them fails, nothing is copied.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, TransactionBehavior, params_from_iter};

use super::file::{self, Store, collect};
use super::query::Value;
use super::write::{check_can_save, free_name};
use crate::error::{Error, Result};

/// Every table, listed after the tables that it refers to. Each comes with its columns that hold an
/// id and the table that the id belongs to, because ids are renumbered as they are copied.
const TABLES: &[(&str, &[(&str, &str)])] = &[
    ("_runs", &[("id", "_runs")]),
    ("_snapshots", &[("id", "_snapshots"), RUN]),
    ("_secrets", &[RUN]),
    ("_masks", &[RUN]),
    ("_stacks", &[("id", "_stacks")]),
    ("_frames", &[STACK]),
    ("_code_files", &[RUN]),
    ("_writers", &[("id", "_writers"), STACK]),
    (
        "_flows",
        &[
            ("id", "_flows"),
            ("parent", "_flows"),
            ("original_id", "_flows"),
            ("writer_id", "_writers"),
            ("freed_stack_id", "_stacks"),
            RUN,
        ],
    ),
    ("_residue", &[("id", "_residue"), SNAPSHOT, FLOW]),
    ("_residue_flows", &[ROW, FLOW]),
    (
        "_releases",
        &[
            ("id", "_releases"),
            ("freed_stack_id", "_stacks"),
            RUN,
            FLOW,
        ],
    ),
    ("_release_flows", &[RELEASE, FLOW]),
    ("_exposure", &[SNAPSHOT]),
    ("_lifetimes", &[RUN]),
    ("_lifetime_spread", &[RUN]),
    ("_steps", &[RUN]),
    ("_packets", &[RUN]),
    ("_faults", &[("id", "_faults"), RUN, STACK, FLOW]),
    ("_losses", &[RUN]),
    ("_checks", &[RUN]),
    ("_check_rows", &[RUN, ROW]),
    ("_check_releases", &[RUN, RELEASE]),
    ("_binaries", &[RUN]),
    ("_findings", &[RUN, ROW, RELEASE, FLOW]),
    ("_check_faults", &[RUN, ("fault_id", "_faults")]),
];
const RUN: (&str, &str) = ("run_id", "_runs");
const SNAPSHOT: (&str, &str) = ("snapshot_id", "_snapshots");
const STACK: (&str, &str) = ("stack_id", "_stacks");
const FLOW: (&str, &str) = ("flow_id", "_flows");
const RELEASE: (&str, &str) = ("release_id", "_releases");
const ROW: (&str, &str) = ("residue_id", "_residue");

pub struct Merged {
    pub source: PathBuf,
    pub name_there: String,
    /// The name in the merged store, which has a number added if the old name was taken.
    pub name_here: String,
}

pub fn merge(path: &Path, sources: &[PathBuf]) -> Result<Vec<Merged>> {
    check_can_save(path, None)?;
    let mut stores = Vec::new();
    for source in sources {
        if source
            .canonicalize()
            .is_ok_and(|it| path.canonicalize().is_ok_and(|own| own == it))
        {
            return Err(Error::MergeWithItself(source.clone()));
        }
        stores.push(Store::open(source).map_err(|cause| match cause {
            Error::NoStore(_) | Error::NotAStore(_) | Error::NoRuns => {
                Error::NotMergeable(source.clone())
            }
            other => other,
        })?);
    }
    Error::naming(path, || copy_all(&stores, path))
}

fn copy_all(stores: &[Store], path: &Path) -> Result<Vec<Merged>> {
    let mut connection = file::open_or_create(path)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let mut merged = Vec::new();
    for store in stores {
        // Reading in one transaction avoids copying half of a run that is just being added to the source.
        let _reading = store.read(|connection| Ok(connection.unchecked_transaction()?))?;
        let names = copy(store, &transaction)?;
        merged.extend(names.into_iter().map(|(name_there, name_here)| Merged {
            source: store.path().to_owned(),
            name_there,
            name_here,
        }));
    }
    transaction.commit()?;
    Ok(merged)
}

/// Returns each run's old and new name.
fn copy(from: &Store, to: &Connection) -> Result<Vec<(String, String)>> {
    let last_id = |table: &str| {
        let sql = format!("SELECT coalesce(max(id), 0) FROM {table}");
        to.query_one(&sql, [], |row| row.get::<_, i64>(0))
    };
    let mut plans = Vec::new();
    for (table, ids) in TABLES {
        let columns: Vec<String> = collect(to, sql!("read/columns"), [table], |row| row.get(0))?;
        let selected = columns.iter().map(|column| {
            Ok(match ids.iter().find(|(name, _)| name == column) {
                Some((_, target)) => format!("{column} + {}", last_id(target)?),
                None => column.clone(),
            })
        });
        plans.push((*table, selected.collect::<Result<Vec<_>>>()?));
    }

    let mut names = Vec::new();
    for (table, selected) in plans {
        let marks = vec!["?"; selected.len()].join(", ");
        let mut insert = to.prepare(&format!("INSERT INTO {table} VALUES ({marks})"))?;
        let select = format!("SELECT {} FROM {table}", selected.join(", "));
        let mut select = from.read(|connection| Ok(connection.prepare(&select)?))?;
        let name_at = selected
            .iter()
            .position(|it| table == "_runs" && it == "name");
        let mut rows = select.query([])?;
        while let Some(row) = from.read(|_| Ok(rows.next()?))? {
            let values = (0..selected.len()).map(|at| row.get::<_, Value>(at));
            let mut values = values.collect::<rusqlite::Result<Vec<_>>>()?;
            if let Some(at) = name_at {
                let old: String = row.get(at)?;
                let new = free_name(to, old.clone(), &old)?;
                values[at] = new.clone().into();
                names.push((old, new));
            }
            insert.execute(params_from_iter(values))?;
        }
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_table_and_every_reference_is_merged() {
        let connection = crate::store::schema::in_memory().unwrap();
        let sql = "SELECT name FROM sqlite_schema WHERE type = 'table'";
        for table in collect(&connection, sql, [], |row| row.get::<_, String>(0)).unwrap() {
            let (_, ids) = TABLES.iter().find(|(name, _)| *name == table).unwrap();
            let sql = "SELECT \"from\", \"table\" FROM pragma_foreign_key_list(?1)
                       UNION SELECT name, ?1 FROM pragma_table_info(?1) WHERE name = 'id'";
            let references: Vec<(String, String)> =
                collect(&connection, sql, [&table], |row| row.try_into()).unwrap();
            for (column, target) in references {
                assert!(ids.contains(&(&column, &target)), "{table}.{column}");
            }
        }
    }
}

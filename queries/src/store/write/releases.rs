//! Stores the releases of memory that held recoverable bytes, or bytes that differ between twins.

use std::collections::BTreeSet;

use linger_records::Row;
use rusqlite::{Connection, params};

use super::flows::SavedFlows;
use super::freer::freer_depth;
use super::new_run::NewRun;
use super::rows::{RowWriter, SecretsByName, whole_copies};
use crate::error::Result;
use crate::store::is_secret_dependent;

pub fn insert(
    connection: &Connection,
    run_id: i64,
    run: &NewRun,
    flows: &SavedFlows,
    secrets: &SecretsByName,
) -> Result<()> {
    let mut writer = RowWriter::new(connection, sql!("write/release"), flows)?;
    let mut link = connection.prepare(sql!("write/release_flow"))?;
    for release in &run.findings.releases {
        let mut rows = Vec::from_iter(release.rows.iter().filter(|row| row.is_recoverable()));
        let is_recoverable = !rows.is_empty();
        if !is_recoverable {
            let differs = |row: &&Row| is_secret_dependent(row.assessment.twins);
            rows.extend(release.rows.iter().filter(differs));
        }
        // A readable row stands for the release, so that key material beside it cannot hide it from
        // a check's `where`. The material is still named, if it exposes more.
        let (Some(worst), Some(example)) = (
            heaviest(&rows, |_| true),
            heaviest(&rows, |row| row.assessment.material.is_none()),
        ) else {
            continue;
        };
        // Shared memory has a row for each process that maps it, but its bytes count only once.
        let mut seen = BTreeSet::new();
        rows.retain(|row| seen.insert((row.place, row.address, row.length)));
        let positions = BTreeSet::from_iter(rows.iter().flat_map(|row| &row.positions));
        let (material, others): (Vec<&Row>, Vec<&Row>) =
            (rows.iter()).partition(|row| row.assessment.material.is_some());
        let forms = BTreeSet::from_iter(others.iter().map(|row| row.form.name()));
        let copies = rows.iter().map(|row| whole_copies(row, secrets));
        let code = &release.freed_by;
        let own = params![
            run_id,
            release.guest_ns,
            release.kind.name(),
            release.is_file_copy,
            release.cleared_ns,
            flows.stack_id(code.stack),
            freer_depth(&run.findings.stacks[code.stack as usize], release.kind),
            code.pid,
            code.process,
            code.in_interrupt,
            is_recoverable,
            serde_json::to_string(&forms)?,
            rows.iter().map(|row| row.length).sum::<u64>(),
            material.iter().map(|row| row.length).sum::<u64>(),
            serde_json::to_string(&positions)?,
            copies.sum::<usize>(),
            worst.assessment.material,
            worst.assessment.description,
            code.cpu,
        ];
        let id = writer.insert(own, example, &rows)?;
        for &flow in rows.iter().flat_map(|row| &row.flows) {
            link.execute([id, flows.id(flow)])?;
        }
    }
    Ok(())
}

/// The first row that exposes most. The program's own rows come first, and then the preferred ones.
fn heaviest<'a>(rows: &[&'a Row], is_preferred: fn(&Row) -> bool) -> Option<&'a Row> {
    rows.iter().copied().rev().max_by_key(|row| {
        let size = (row.positions.len(), row.length);
        (row.holder.in_program, is_preferred(row), size)
    })
}

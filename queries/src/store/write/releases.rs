//! Stores the releases of memory that held recoverable bytes, or bytes that differ between twins.

use std::collections::BTreeSet;

use linger_records::{Owner, Region, Row, State, TwinFinding};
use rusqlite::{Connection, params};

use super::flows::{SavedFlows, hex_address};
use super::freer::freer_depth;
use super::new_run::NewRun;
use super::snapshots::whole_copies;
use crate::error::Result;
use crate::store::is_secret_dependent;

pub fn insert(
    connection: &Connection,
    run_id: i64,
    run: &NewRun,
    flows: &SavedFlows,
) -> Result<()> {
    let mut statement = connection.prepare(sql!("write/release"))?;
    let mut link = connection.prepare(sql!("write/release_flow"))?;
    for release in &run.findings.releases {
        let mut rows = Vec::from_iter(release.rows.iter().filter(|row| row.is_recoverable()));
        let is_recoverable = !rows.is_empty();
        if !is_recoverable {
            let differs = |row: &&Row| is_secret_dependent(row.assessment.twins);
            rows.extend(release.rows.iter().filter(differs));
        }
        let weight = |row: &&Row| (row.holder.in_program, row.positions.len(), row.length);
        let Some(worst) = rows.iter().copied().rev().max_by_key(weight) else {
            continue;
        };
        // Shared memory has a row for each process that maps it, but its bytes count only once.
        let mut seen = BTreeSet::new();
        rows.retain(|row| seen.insert((row.place, row.address, row.length)));
        let positions = BTreeSet::from_iter(rows.iter().flat_map(|row| &row.positions));
        let forms = BTreeSet::from_iter(rows.iter().map(|row| row.form.name()));
        let secrets = &run.scenario.script.secrets;
        let (code, holder) = (&release.freed_by, &worst.holder);
        let id = statement.insert(params![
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
            worst.secret,
            worst.place.name(),
            worst.address,
            rows.iter().map(|row| row.length).sum::<u64>(),
            worst.form.name(),
            worst.encoding,
            worst.assessment.material,
            worst.assessment.twins.map(TwinFinding::name),
            rows.iter()
                .map(|row| whole_copies(row, secrets))
                .sum::<usize>(),
            worst.tracked,
            holder.in_program,
            holder.owner.map(Owner::name),
            holder.pid,
            holder.process,
            holder.vaddr.map(hex_address),
            holder.path,
            holder.region.as_ref().map(Region::name),
            holder.state.map(State::name),
            holder.detail,
            worst.flows.first().map(|&flow| flows.id(flow)),
            serde_json::to_string(&positions)?,
            worst.content,
            worst.tags,
        ])?;
        for &flow in rows.iter().flat_map(|row| &row.flows) {
            link.execute([id, flows.id(flow)])?;
        }
    }
    Ok(())
}

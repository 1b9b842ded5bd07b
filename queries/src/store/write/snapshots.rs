//! Stores a snapshot, with its rows and the exposure of each secret.

use linger_records::{Exposure, Form, Owner, Region, Row, Snapshot, State, TwinFinding};
use linger_scenario_format::script::Secret;
use memchr::memmem;
use rusqlite::{Connection, Statement, params};

use super::flows::{SavedFlows, hex_address};
use crate::error::Result;

pub fn insert(
    connection: &Connection,
    run_id: i64,
    seq: i64,
    snapshot: &Snapshot,
    flows: &SavedFlows,
    secrets: &[Secret],
) -> Result<()> {
    connection.execute(
        sql!("write/snapshot"),
        params![
            run_id,
            seq,
            snapshot.name,
            snapshot.guest_ns,
            snapshot.instructions,
            snapshot.guarded_allocations,
        ],
    )?;
    let snapshot_id = connection.last_insert_rowid();
    let mut statement = connection.prepare(sql!("write/residue"))?;
    let mut link = connection.prepare(sql!("write/residue_flow"))?;
    for row in &snapshot.rows {
        let row_id = insert_row(
            &mut statement,
            snapshot_id,
            row,
            whole_copies(row, secrets),
            flows,
        )?;
        for &flow in &row.flows {
            link.execute([row_id, flows.id(flow)])?;
        }
    }
    for exposure in &snapshot.exposures {
        let flags = without_excused(exposure, &snapshot.rows);
        let positions: Vec<_> = (0..flags.len()).filter(|&at| flags[at]).collect();
        connection.execute(
            sql!("write/exposure"),
            params![
                snapshot_id,
                exposure.secret,
                positions.len(),
                flags.len(),
                serde_json::to_string(&positions)?,
                exposure.has_entered,
            ],
        )?;
    }
    Ok(())
}

/// Takes back the bytes of the secret that only rows which twins have excused seem to expose.
fn without_excused(exposure: &Exposure, rows: &[Row]) -> Vec<bool> {
    let mut exposed = exposure.exposed.clone();
    let is_readable = |row: &&Row| row.secret == exposure.secret && row.form.is_readable();
    let (counted, excused): (Vec<_>, Vec<_>) =
        (rows.iter().filter(is_readable)).partition(|row| row.is_recoverable());
    for (rows, is_counted) in [(excused, false), (counted, true)] {
        for &position in rows.iter().flat_map(|row| &row.positions) {
            if let Some(flag) = exposed.get_mut(position as usize) {
                *flag = is_counted && exposure.exposed[position as usize];
            }
        }
    }
    exposed
}

pub fn whole_copies(row: &Row, secrets: &[Secret]) -> usize {
    let secret = secrets.iter().find(|it| it.name == row.secret);
    match secret.filter(|it| it.value.len() == row.positions.len()) {
        Some(secret) if row.form == Form::Plain => {
            memmem::find_iter(&row.content, &secret.value).count()
        }
        Some(_) => usize::from(row.form == Form::Encoded),
        None => 0,
    }
}

fn insert_row(
    statement: &mut Statement,
    snapshot_id: i64,
    row: &Row,
    copies: usize,
    flows: &SavedFlows,
) -> Result<i64> {
    let holder = &row.holder;
    Ok(statement.insert(params![
        snapshot_id,
        row.secret,
        row.place.name(),
        row.address,
        row.length,
        row.form.name(),
        row.encoding,
        row.positions.len(),
        copies,
        row.tracked,
        holder.in_program,
        holder.owner.map(Owner::name),
        holder.pid,
        holder.process,
        holder.vaddr.map(hex_address),
        holder.path,
        holder.region.as_ref().map(Region::name),
        holder.state.map(State::name),
        holder.detail,
        row.flows.first().map(|&flow| flows.id(flow)),
        flows.overwritten_ns(&row.flows),
        serde_json::to_string(&row.positions)?,
        row.content,
        row.tags,
        row.is_recoverable(),
        row.assessment.material,
        row.assessment.twins.map(TwinFinding::name),
    ])?)
}

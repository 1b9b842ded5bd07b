//! Stores a snapshot, with its rows and the exposure of each secret.

use std::collections::{BTreeMap, HashSet};

use linger_records::{Exposure, Row, Snapshot};
use rusqlite::{Connection, params};

use super::flows::SavedFlows;
use super::rows::{RowWriter, SecretsByName, whole_copies};
use crate::error::Result;

pub fn insert(
    connection: &Connection,
    run_id: i64,
    seq: i64,
    snapshot: &Snapshot,
    flows: &SavedFlows,
    secrets: &SecretsByName,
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
    let mut writer = RowWriter::new(connection, sql!("write/residue"), flows)?;
    let mut link = connection.prepare(sql!("write/residue_flow"))?;
    for row in &snapshot.rows {
        let own = params![
            snapshot_id,
            row.length,
            row.positions.len(),
            serde_json::to_string(&row.positions)?,
            whole_copies(row, secrets),
            flows.overwritten_ns(&row.flows),
            row.is_recoverable(),
            row.assessment.material,
            row.assessment.description,
            row.holder.cpu,
        ];
        let row_id = writer.insert(own, row, &[row])?;
        for &flow in &row.flows {
            link.execute([row_id, flows.id(flow)])?;
        }
    }
    let mut statement = connection.prepare(sql!("write/exposure"))?;
    for exposure in exposures(snapshot, secrets) {
        let flags = exposure.exposed;
        let positions: Vec<_> = (0..flags.len()).filter(|&at| flags[at]).collect();
        statement.execute(params![
            snapshot_id,
            exposure.secret,
            positions.len(),
            flags.len(),
            serde_json::to_string(&positions)?,
            exposure.has_entered,
        ])?;
    }
    Ok(())
}

/// The snapshot's exposures, corrected by its rows. A key that was found by its use gets one if it
/// has rows.
fn exposures(snapshot: &Snapshot, secrets: &SecretsByName) -> Vec<Exposure> {
    let mut rows = BTreeMap::<&str, Vec<&Row>>::new();
    for row in &snapshot.rows {
        if row.form.is_readable() || row.assessment.material.is_some() {
            rows.entry(&row.secret).or_default().push(row);
        }
    }
    let mut exposures = snapshot.exposures.clone();
    let listed = HashSet::<&str>::from_iter(snapshot.exposures.iter().map(|it| &*it.secret));
    let unlisted = rows.keys().filter(|name| !listed.contains(*name));
    let keys = unlisted.filter_map(|name| secrets.get(name).filter(|it| it.key_origin.is_some()));
    exposures.extend(keys.map(|key| {
        let mut exposed = vec![false; key.value.len()];
        mark(&mut exposed, rows[&*key.name].iter(), |_| true);
        Exposure {
            secret: key.name.clone(),
            exposed,
            has_entered: true,
        }
    }));
    for exposure in &mut exposures {
        if let Some(rows) = rows.get(&*exposure.secret) {
            exposure.exposed = corrected(&exposure.exposed, rows);
        }
    }
    exposures
}

/// Takes back the bytes of the secret that only rows which twins have excused seem to expose, and
/// adds those that follow from key material.
fn corrected(found: &[bool], rows: &[&Row]) -> Vec<bool> {
    let mut exposed = found.to_vec();
    let (counted, excused): (Vec<&Row>, Vec<&Row>) =
        rows.iter().partition(|row| row.is_recoverable());
    mark(&mut exposed, excused.iter(), |_| false);
    mark(&mut exposed, counted.iter(), |at| found[at]);
    let material = counted.iter().filter(|it| it.assessment.material.is_some());
    mark(&mut exposed, material, |_| true);
    exposed
}

fn mark<'a>(
    flags: &mut [bool],
    rows: impl Iterator<Item = &'a &'a Row>,
    value: impl Fn(usize) -> bool,
) {
    for &position in rows.flat_map(|row| &row.positions) {
        if let Some(flag) = flags.get_mut(position as usize) {
            *flag = value(position as usize);
        }
    }
}

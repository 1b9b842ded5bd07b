//! Stores a run's checks, their verdicts, and what they found.

use linger_scenario_format::Check;
use rusqlite::{Connection, params};

use crate::error::Result;
use crate::store::judgement::Judgement;

/// The last ids in the store before a run is added. A judgement's ids count on from these.
pub struct IdOffsets {
    pub rows: i64,
    faults: i64,
    pub releases: i64,
    /// Unlike the others, this is the id of the run's first flow.
    pub first_flow: i64,
}

impl IdOffsets {
    pub fn read(connection: &Connection) -> Result<Self> {
        let last_id = |sql| connection.query_one(sql, [], |row| row.get(0));
        Ok(Self {
            rows: last_id(sql!("read/last_row"))?,
            releases: last_id(sql!("read/last_release"))?,
            first_flow: last_id(sql!("read/next_ids"))?,
            faults: last_id(sql!("read/last_fault"))?,
        })
    }
}

pub fn insert<'a>(
    connection: &Connection,
    run_id: i64,
    judged: impl Iterator<Item = (&'a Check, &'a Judgement)>,
    offsets: IdOffsets,
) -> Result<()> {
    let mut link_row = connection.prepare(sql!("write/check_row"))?;
    let mut link_fault = connection.prepare(sql!("write/check_fault"))?;
    let mut link_release = connection.prepare(sql!("write/check_release"))?;
    for (seq, (check, judgement)) in (1..).zip(judged) {
        let evidence = &judgement.evidence;
        connection.execute(
            sql!("write/check"),
            params![
                run_id,
                seq,
                check.at,
                check.view.name(),
                check.expect.name(),
                check.scope(),
                judgement.verdict.name(),
                evidence.found_bytes,
                evidence.allowed_bytes,
                evidence.other_bytes,
                judgement.message,
                check.name,
            ],
        )?;
        for row in &evidence.found_rows {
            link_row.execute([run_id, seq, offsets.rows + row])?;
        }
        for release in &evidence.found_releases {
            link_release.execute([run_id, seq, offsets.releases + release])?;
        }
        for fault in &evidence.found_faults {
            link_fault.execute([run_id, seq, offsets.faults + fault])?;
        }
    }
    Ok(())
}

//! Stores the findings of a run, and those that each of its checks counts.

use rusqlite::{Connection, Statement, params};

use super::checks::IdOffsets;
use crate::error::Result;
use crate::findings::{ItemId, Total};
use crate::store::judgement::{CountedFinding, Judgement};

/// This stands for the check in a row that describes the whole run.
const NO_CHECK: i64 = 0;

pub fn insert(
    connection: &Connection,
    run_id: i64,
    of_run: &[(Option<&str>, Total)],
    judgements: &[Judgement],
    offsets: &IdOffsets,
) -> Result<()> {
    let statement = &mut connection.prepare(sql!("write/finding"))?;
    for (snapshot, total) in of_run {
        let finding = CountedFinding::of(*snapshot, total);
        insert_one(statement, [run_id, NO_CHECK], &finding, offsets)?;
    }
    for (seq, judgement) in (1..).zip(judgements) {
        for finding in &judgement.evidence.findings {
            insert_one(statement, [run_id, seq], finding, offsets)?;
        }
    }
    Ok(())
}

fn insert_one(
    statement: &mut Statement,
    [run_id, seq]: [i64; 2],
    finding: &CountedFinding,
    offsets: &IdOffsets,
) -> Result<()> {
    let (description, example) = (&finding.description, &finding.example);
    let (row, release) = match example.item {
        ItemId::Row(id) => (Some(offsets.rows + id), None),
        ItemId::Release(id) => (None, Some(offsets.releases + id)),
    };
    statement.execute(params![
        run_id,
        seq,
        finding.snapshot,
        description.identity,
        description.secret,
        description.used_as,
        description.form,
        description.holder,
        description.release_kind,
        description.written_by,
        description.freed_by,
        example.source_line.as_deref(),
        finding.amount.bytes,
        serde_json::to_string(&finding.amount.positions)?,
        row,
        release,
        example.flow.map(|it| offsets.first_flow + i64::from(it)),
        finding.standing.map(|it| it.name()),
        finding.accepted_bytes,
        finding.reason,
    ])?;
    Ok(())
}

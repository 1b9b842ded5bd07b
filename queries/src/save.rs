//! Adds a run to a store, whole or not at all.

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::path::{self, Path};

use linger_records::{Findings, Form, Owner, Row, Snapshot, State};
use linger_scenario_format::script::Secret;
use linger_scenario_format::{Kernel, Scenario};
use memchr::memmem;
use rusqlite::{Connection, Statement, TransactionBehavior, params};

use crate::error::{Error, Result};
use crate::judge::{Judge, Judgement, limit_steps};
use crate::masks::insert_masks;
use crate::runs::find_run;
use crate::save_flows::{SavedFlows, hex_address};
use crate::schema;
use crate::store::{self, Contents, Store, inaccessible};

#[derive(Clone, Copy)]
pub enum RunName<'a> {
    Exactly(&'a str),
    /// This, and the first number that is free.
    Numbered(&'a str),
}

pub struct NewRun<'a> {
    pub name: RunName<'a>,
    pub scenario: &'a Scenario,
    /// Which checks the scenario's kernel answers to: `secure` for a tree with the series, too.
    pub judged_as: &'a Kernel,
    pub kernel_args: &'a str,
    pub versions: BTreeMap<&'a str, String>,
    pub seed: u64,
    pub tracking: &'a str,
    pub findings: &'a Findings,
    /// Why the run has no verdict, with secrets masked. Untracked rows need no mention.
    pub failure: Option<String>,
}

/// Finds what would make [`save`] fail, before the run is spent. Creates nothing.
pub fn check_can_save(path: &Path, name: Option<&str>) -> Result<()> {
    let contents = store::identify(path)?;
    if contents != Contents::Missing {
        let writable = OpenOptions::new().append(true).open(path);
        writable.map_err(inaccessible(path))?;
    }
    if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(Error::NotAStore(path.to_owned()));
    }
    // The journal goes beside the store. This probe is a file that never has a name.
    path::absolute(path)
        .and_then(|path| tempfile::tempfile_in(path.parent().unwrap_or(&path)))
        .map_err(|cause| inaccessible(path)(cause.kind().into()))?;

    let (Contents::Store, Some(name)) = (contents, name) else {
        return Ok(());
    };
    match Store::open(path).and_then(|store| find_run(&store.connection, Some(name))) {
        Ok(Some(_)) => Err(Error::NameTaken(name.to_owned())),
        Ok(None) | Err(Error::NoRuns) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Stores the run and its checks' verdicts, and returns its name. If another run has taken the
/// wanted name since [`check_can_save`], a number is added to it.
pub fn save(path: &Path, run: &NewRun) -> Result<String> {
    let judgements = judge_apart(run)?;
    let mut connection = store::open_or_create(path)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // The judge's copy of the run numbers its rows from 1.
    let last = |sql| transaction.query_one(sql, [], |row| row.get::<_, i64>(0));
    let rows_before = last(include_str!("../sql/read/last_row.sql"))?;
    let faults_before = last(include_str!("../sql/read/last_fault.sql"))?;
    let (name, run_id) = insert_findings(&transaction, run)?;
    insert_masks(&transaction, run_id, run, &judgements)?;
    for (seq, (check, judgement)) in (1..).zip(run.scenario.checks.iter().zip(judgements)) {
        transaction.execute(
            include_str!("../sql/write/check.sql"),
            params![
                run_id,
                seq,
                check.at,
                check.view.name(),
                check.expect.name(),
                check.scope(),
                judgement.verdict.name(),
                judgement.tally.found_bytes,
                judgement.tally.allowed_bytes,
                judgement.tally.other_bytes,
                judgement.message,
            ],
        )?;
        let mut statement = transaction.prepare(include_str!("../sql/write/check_row.sql"))?;
        for row in judgement.tally.found_rows {
            statement.execute([run_id, seq, rows_before + row])?;
        }
        let mut statement = transaction.prepare(include_str!("../sql/write/check_fault.sql"))?;
        for fault in judgement.tally.found_faults {
            statement.execute([run_id, seq, faults_before + fault])?;
        }
    }
    transaction.commit()?;
    Ok(name)
}

/// Checks are the user's SQL, so they are judged on a copy of the run in memory. There they see no
/// other run, and cannot keep one out of the store.
fn judge_apart(run: &NewRun) -> Result<Vec<Judgement>> {
    let checks = &run.scenario.checks;
    if checks.is_empty() {
        return Ok(Vec::new());
    }
    let mut connection = schema::in_memory()?;
    let transaction = connection.transaction()?;
    let (name, _) = insert_findings(&transaction, run)?;
    transaction.commit()?;
    limit_steps(&mut connection)?;
    let judge = Judge {
        connection: &connection,
        run: &name,
        kernel: run.judged_as,
        layers: &run.scenario.guest.layers,
        run_has_verdict: failure(run).is_none(),
    };
    checks.iter().map(|check| judge.judge(check)).collect()
}

/// Returns the run's name and `id`.
fn insert_findings(connection: &Connection, run: &NewRun) -> Result<(String, i64)> {
    let name = match run.name {
        RunName::Exactly(name) => free_name(connection, name.to_owned(), name)?,
        RunName::Numbered(stem) => free_name(connection, format!("{stem}-1"), stem)?,
    };
    let run_id = insert_run(connection, &name, run)?;
    let flows = SavedFlows::insert(connection, run_id, run.findings)?;
    for (seq, snapshot) in (1..).zip(&run.findings.snapshots) {
        insert_snapshot(
            connection,
            run_id,
            seq,
            snapshot,
            (&flows, &run.scenario.script.secrets),
        )?;
    }
    insert_packets(connection, run_id, run.findings)?;
    crate::faults::insert(connection, run_id, &run.findings.faults, &flows)?;
    if let Some(lifetimes) = &run.findings.lifetimes {
        crate::lifetimes::insert(connection, run_id, lifetimes)?;
    }
    for loss in &run.findings.losses {
        let sql = include_str!("../sql/write/loss.sql");
        connection.execute(sql, params![run_id, loss.kind, loss.count])?;
    }
    Ok((name, run_id))
}

/// `name` if no run has it, or else `stem` and a number.
pub(crate) fn free_name(connection: &Connection, mut name: String, stem: &str) -> Result<String> {
    let mut number = 1;
    while find_run(connection, Some(&name))?.is_some() {
        number += 1;
        name = format!("{stem}-{number}");
    }
    Ok(name)
}

fn failure(run: &NewRun) -> Option<String> {
    let snapshots = run.findings.snapshots.iter();
    let rows = snapshots.flat_map(|snapshot| &snapshot.rows);
    let missed = match rows.filter(|row| !row.tracked).count() {
        0 => return run.failure.clone(),
        1 => "the search found a copy that tracking missed".to_owned(),
        count => format!("the search found {count} copies that tracking missed"),
    };
    Some(match &run.failure {
        Some(failure) => format!("{failure}; also, {missed}"),
        None => missed,
    })
}

fn ended_ns(findings: &Findings) -> u64 {
    let snapshots = findings.snapshots.iter().map(|at| at.guest_ns);
    let packets = findings.packets.iter().map(|packet| packet.guest_ns);
    let flows = findings.flows.iter();
    let flows = flows.map(|flow| flow.overwritten_ns.unwrap_or(flow.written_ns));
    snapshots.chain(packets).chain(flows).max().unwrap_or(0)
}

fn insert_run(connection: &Connection, name: &str, run: &NewRun) -> Result<i64> {
    let scenario = run.scenario;
    connection.execute(
        include_str!("../sql/write/run.sql"),
        params![
            name,
            scenario.name,
            scenario.description,
            scenario.guest.kernel.name(),
            run.kernel_args,
            run.scenario.guest.memory_mib,
            serde_json::to_string(&run.versions)?,
            run.seed,
            run.tracking,
            failure(run),
            ended_ns(run.findings),
        ],
    )?;
    let run_id = connection.last_insert_rowid();
    for secret in &scenario.script.secrets {
        let sql = include_str!("../sql/write/secret.sql");
        connection.execute(sql, params![run_id, secret.name, secret.value.len()])?;
    }
    Ok(run_id)
}

fn insert_snapshot(
    connection: &Connection,
    run_id: i64,
    seq: i64,
    snapshot: &Snapshot,
    (flows, secrets): (&SavedFlows, &[Secret]),
) -> Result<()> {
    connection.execute(
        include_str!("../sql/write/snapshot.sql"),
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
    let mut statement = connection.prepare(include_str!("../sql/write/residue.sql"))?;
    let mut link = connection.prepare(include_str!("../sql/write/residue_flow.sql"))?;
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
        let flags = &exposure.exposed;
        let positions: Vec<_> = (0..flags.len()).filter(|&at| flags[at]).collect();
        connection.execute(
            include_str!("../sql/write/exposure.sql"),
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

fn whole_copies(row: &Row, secrets: &[Secret]) -> usize {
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
        holder.region.as_ref().map(|it| it.name()),
        holder.state.map(State::name),
        holder.detail,
        row.flows.first().map(|&flow| flows.id(flow)),
        flows.overwritten_ns(&row.flows),
        serde_json::to_string(&row.positions)?,
        row.content,
        row.tags,
    ])?)
}

fn insert_packets(connection: &Connection, run_id: i64, findings: &Findings) -> Result<()> {
    let mut statement = connection.prepare(include_str!("../sql/write/packet.sql"))?;
    for (seq, packet) in (1..).zip(&findings.packets) {
        let flags: Vec<u8> = packet.tainted.iter().map(|&flag| flag.into()).collect();
        statement.execute(params![
            run_id,
            seq,
            packet.guest_ns,
            packet.direction.name(),
            packet.tainted.iter().filter(|&&flag| flag).count(),
            packet.content,
            flags,
        ])?;
    }
    Ok(())
}

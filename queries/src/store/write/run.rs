//! Stores everything that a run found, apart from the verdicts of its checks.

use linger_records::Findings;
use rusqlite::{Connection, params};

use super::flows::SavedFlows;
use super::new_run::{NewRun, RunName};
use super::rows::SecretsByName;
use super::{faults, lifetimes, releases, snapshots};
use crate::error::Result;
use crate::store::read::runs::find_run;
use crate::store::symbols;

/// Returns the run's name and `id`.
pub(crate) fn insert_findings(connection: &Connection, run: &NewRun) -> Result<(String, i64)> {
    let name = match run.name {
        RunName::Exactly(name) => free_name(connection, name.to_owned(), name)?,
        RunName::Numbered(stem) => free_name(connection, format!("{stem}-1"), stem)?,
    };
    let run_id = insert_run(connection, &name, run)?;
    let flows = SavedFlows::insert(connection, run_id, run.findings)?;
    let secrets = run.scenario.script.secrets.iter();
    let secrets = &SecretsByName::from_iter(secrets.map(|it| (&*it.name, it)));
    for (seq, snapshot) in (1..).zip(&run.findings.snapshots) {
        snapshots::insert(connection, run_id, seq, snapshot, &flows, secrets)?;
    }
    releases::insert(connection, run_id, run, &flows, secrets)?;
    symbols::insert_files(connection, run_id, &run.findings.code_files)?;
    for binary in &run.findings.binaries {
        let values = params![run_id, binary.path, binary.build_id, binary.sha256];
        connection.execute(sql!("write/binary"), values)?;
    }
    insert_packets(connection, run_id, run.findings)?;
    faults::insert(connection, run_id, &run.findings.faults, &flows)?;
    if let Some(lifetimes) = &run.findings.lifetimes {
        lifetimes::insert(connection, run_id, lifetimes)?;
    }
    for loss in run.losses() {
        let sql = sql!("write/loss");
        connection.execute(sql, params![run_id, loss.kind, loss.count])?;
    }
    Ok((name, run_id))
}

/// Returns `name` if no run has it, and otherwise `stem` with the first unused number.
pub(crate) fn free_name(connection: &Connection, mut name: String, stem: &str) -> Result<String> {
    let mut number = 1;
    while find_run(connection, Some(&name))?.is_some() {
        number += 1;
        name = format!("{stem}-{number}");
    }
    Ok(name)
}

fn ended_ns(findings: &Findings) -> u64 {
    let snapshots = findings.snapshots.iter().map(|at| at.guest_ns);
    let packets = findings.packets.iter().map(|packet| packet.guest_ns);
    let flows = findings.flows.iter();
    let flows = flows.map(|flow| flow.overwritten_ns.unwrap_or(flow.written_ns));
    let releases = findings.releases.iter();
    let releases = releases.map(|release| release.cleared_ns.unwrap_or(release.guest_ns));
    snapshots
        .chain(packets)
        .chain(flows)
        .chain(releases)
        .max()
        .unwrap_or(0)
}

fn insert_run(connection: &Connection, name: &str, run: &NewRun) -> Result<i64> {
    let (scenario, features) = (run.scenario, &run.findings.cpu_features);
    connection.execute(
        sql!("write/run"),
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
            run.doubt(),
            ended_ns(run.findings),
            run.recipe.as_ref().map(|it| &it.invocation),
            (run.recipe
                .as_ref()
                .map(|it| serde_json::to_string(&it.fingerprints)))
            .transpose()?,
            (!features.is_empty())
                .then(|| serde_json::to_string(features))
                .transpose()?,
        ],
    )?;
    let run_id = connection.last_insert_rowid();
    let mut statement = connection.prepare(sql!("write/secret"))?;
    for secret in &scenario.script.secrets {
        let origin = secret.key_origin.as_ref();
        statement.execute(params![
            run_id,
            secret.name,
            secret.value.len(),
            origin.map(|it| &it.made_from),
            origin.map(|it| &it.used_as),
            origin.map(|it| &it.first_used_by),
            origin.and_then(|it| it.born_in.as_ref()),
        ])?;
    }
    Ok(run_id)
}

fn insert_packets(connection: &Connection, run_id: i64, findings: &Findings) -> Result<()> {
    let mut statement = connection.prepare(sql!("write/packet"))?;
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

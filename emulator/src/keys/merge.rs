//! Adds what the tracing play has found to a run's findings.

use std::collections::{HashMap, HashSet};

use linger_records::{Exposure, Findings, Flow, FlowId, Form, Loss, Place, Row, Snapshot};
use linger_scenario_format::script::Secret;
use memchr::memmem;

use super::naming;
use super::orders::{Birth, Orders};
use crate::findings::join;
use crate::job::{Job, Outcome};

pub fn add(job: &Job, orders: &Orders, traced: Outcome, outcome: &mut Outcome) {
    let (mut found, births) = (traced.findings, traced.key_findings.births);
    let searched = [&job.script.watched[..], &outcome.logged].concat();
    let known = [&job.script.secrets[..], &outcome.born, &searched].concat();
    outcome.keys = naming::name(orders, &births, &known);
    name_flows(&mut found, orders, &births);

    drop_rows_of_searched_values(&mut found, orders, &searched, &outcome.findings);
    let provisional = orders.keys.iter().map(|(name, _)| name);
    let names: HashMap<_, _> = provisional
        .zip(outcome.keys.iter().map(|it| &it.name))
        .collect();
    let rename = |secret: &mut String| {
        if let Some(&name) = names.get(secret) {
            secret.clone_from(name);
        }
    };
    let released = found.releases.iter_mut().map(|it| &mut it.rows);
    for rows in found
        .snapshots
        .iter_mut()
        .map(|it| &mut it.rows)
        .chain(released)
    {
        rows.iter_mut().for_each(|row| rename(&mut row.secret));
    }
    found.releases.retain(|it| !it.rows.is_empty());
    found.flows.iter_mut().for_each(|it| rename(&mut it.secret));
    for log in &orders.logs {
        let released = found.releases.iter_mut().flat_map(|it| &mut it.rows);
        log.describe(released.filter(|row| row.secret == log.name));
    }
    drop_unseen_session_keys(&mut outcome.keys, orders, &found);

    // The rest is the same as in the earlier plays, or is about their secrets.
    let all = &mut outcome.findings;
    (found.faults, found.packets) = Default::default();
    (found.losses).retain(|new| all.losses.iter().all(|it| it.kind != new.kind));
    // That play has no rows for derived bytes, so their writers matter only if some are material.
    let released = found.releases.iter().flat_map(|it| &it.rows);
    let mut rows = found
        .snapshots
        .iter()
        .flat_map(|it| &it.rows)
        .chain(released);
    if !rows.any(|row| row.assessment.material.is_some()) {
        (found.losses).retain(|it| it.kind != Loss::SAMPLED_DERIVED_WRITERS);
    }
    let asked: HashSet<_> = orders
        .rows
        .iter()
        .map(|(at, row)| identity(*at, row))
        .collect();
    for (at, snapshot) in all.snapshots.iter_mut().enumerate() {
        (snapshot.rows).retain(|row| !asked.contains(&identity(at, row)));
    }
    let earlier_rows = Vec::from_iter(all.snapshots.iter().map(|it| it.rows.len()));
    join(all, found);
    for (snapshot, count) in all.snapshots.iter_mut().zip(earlier_rows) {
        borrow_writers(snapshot, count, &all.flows);
    }
}

/// A watched or logged value has its own rows for the copies that spell it. `earlier` has those rows.
fn drop_rows_of_searched_values(
    found: &mut Findings,
    orders: &Orders,
    searched: &[Secret],
    earlier: &Findings,
) {
    let spelt = orders.keys.iter().filter_map(|(name, key)| {
        let start = (searched.iter()).find_map(|it| memmem::find(&it.value, &key.value))?;
        Some((name, (key, start)))
    });
    let spelt: HashMap<_, _> = spelt.collect();
    let is_listed = |row: &Row, snapshot: Option<&Snapshot>| match spelt.get(&row.secret) {
        None => false,
        Some((key, _)) if key.label.is_none() => row.form.is_readable(),
        // A session's key was searched for only as plain bytes, and only once the player had derived it.
        // The server may have had it before that.
        Some((key, start)) => {
            let has_key = |it: &Exposure| it.secret == key.made_from && *start < it.exposed.len();
            row.form == Form::Plain && snapshot.is_none_or(|it| it.exposures.iter().any(has_key))
        }
    };
    for (snapshot, earlier) in found.snapshots.iter_mut().zip(&earlier.snapshots) {
        snapshot.rows.retain(|row| !is_listed(row, Some(earlier)));
    }
    for release in &mut found.releases {
        release.rows.retain(|row| !is_listed(row, None));
    }
}

/// A session has many keys, and most of them leave no material.
fn drop_unseen_session_keys(keys: &mut Vec<Secret>, orders: &Orders, found: &Findings) {
    let released = found.releases.iter().flat_map(|it| &it.rows);
    let rows = found
        .snapshots
        .iter()
        .flat_map(|it| &it.rows)
        .chain(released);
    let names = (rows.map(|it| &it.secret)).chain(found.flows.iter().map(|it| &it.secret));
    let seen = HashSet::<&String>::from_iter(names);
    let mut is_of_session = orders.keys.iter().map(|(_, key)| key.label.is_some());
    keys.retain(|key| is_of_session.next() == Some(false) || seen.contains(&key.name));
}

fn identity(snapshot: usize, row: &Row) -> (usize, String, Place, u64, Option<u32>) {
    (
        snapshot,
        row.secret.clone(),
        row.place,
        row.address,
        row.holder.pid,
    )
}

/// All keys have the same tags, so a flow belongs to the secret that its first ancestor was born as.
fn name_flows(found: &mut Findings, orders: &Orders, births: &[Birth]) {
    let mut secrets: Vec<Option<String>> = vec![None; found.flows.len()];
    let released = found.releases.iter().flat_map(|it| &it.rows);
    // If the log has lost a flow's parent, the row that it wrote still tells.
    for row in found
        .snapshots
        .iter()
        .flat_map(|it| &it.rows)
        .chain(released)
    {
        (row.flows.iter()).for_each(|&id| secrets[id as usize] = Some(row.secret.clone()));
    }
    for birth in births {
        if let Some(root) = birth.root {
            secrets[root as usize] = Some(orders.places[birth.place].0.clone());
        }
    }
    let first = orders.places.first().map(|it| it.0.clone());
    for (id, secret) in secrets.into_iter().enumerate() {
        let inherited = || Some(found.flows[found.flows[id].parent? as usize].secret.clone());
        let secret = secret.or_else(inherited).or_else(|| first.clone());
        found.flows[id].secret = secret.unwrap_or_default();
    }
}

/// A copy of a key that was made before its birth has no taint in the tracing play. It had the taint
/// of the secret that the key was made from, though, so one of the first `count` rows has its writer.
fn borrow_writers(snapshot: &mut Snapshot, count: usize, flows: &[Flow]) {
    let (earlier, traced) = snapshot.rows.split_at_mut(count);
    let start = |row: &Row| {
        let register = row
            .holder
            .region
            .as_ref()
            .filter(|_| row.place == Place::Register);
        (
            row.place,
            register.map(|it| it.name().to_owned()),
            row.address,
        )
    };
    let mut lacking = traced
        .iter_mut()
        .filter(|row| row.flows.is_empty())
        .peekable();
    if lacking.peek().is_none() {
        return;
    }
    let lenders = earlier.iter().filter(|row| !row.flows.is_empty());
    let mut lenders = Vec::from_iter(lenders.map(|row| (start(row), row)));
    lenders.sort_by(|a, b| a.0.cmp(&b.0));
    for row in lacking {
        let (place, register, address) = start(row);
        let middle = (place, register, address + row.length / 2);
        let before = &lenders[..lenders.partition_point(|(at, _)| *at <= middle)];
        let covers = |(at, it): &&(_, &Row)| {
            let (place, register, address): &(Place, Option<String>, u64) = at;
            (place, register) == (&middle.0, &middle.1) && middle.2 < address + it.length
        };
        let sharers = before.iter().rev().take_while(covers).map(|it| it.1);
        let Some(lender) = sharers.min_by_key(|it| it.holder.pid != row.holder.pid) else {
            continue;
        };
        let wrote_it = |id: &FlowId| {
            let flow = &flows[*id as usize];
            flow.address < row.address + row.length && row.address < flow.address + flow.length
        };
        row.flows = lender.flows.iter().copied().filter(wrote_it).collect();
        if row.flows.is_empty() {
            row.flows.extend(lender.flows.first());
        }
        let vaddr = lender
            .holder
            .vaddr
            .map(|it| it.wrapping_add(row.address).wrapping_sub(lender.address));
        // Who freed a page is known only from the write, so the lender knows the holder better.
        if row.holder.pid.is_none() {
            row.holder = lender.holder.clone();
            row.holder.vaddr = vaddr;
        }
    }
}

//! Joins the reports of one or more plays into the findings of a run.

use linger_records::{Fault, Findings, FlowId, StackId, Writer};
use linger_scenario_format::script::numbered;

use crate::job::{Event, Outcome, Stream};
use crate::protocol::History;

/// Adds a play's flows, and numbers them without gaps. Rows lose their references to the flows that
/// `history` has left out.
pub fn add_history(outcome: &mut Outcome, history: History) {
    let (findings, keys) = (&mut outcome.findings, &mut outcome.key_findings);
    let old_ids: Vec<FlowId>;
    (old_ids, findings.flows) = history.flows.into_iter().unzip();
    (findings.stacks, findings.faults) = (history.stacks, history.faults);
    findings.code_files = history.code_files;
    (findings.binaries, findings.cpu_features) = (history.binaries, history.cpu_features);
    findings.releases = history.releases;
    (keys.used, keys.births) = (history.used_keys, history.births);
    let new_id = |id: FlowId| Some(old_ids.binary_search(&id).ok()? as FlowId);
    renumber(findings, new_id);
    (keys.births.iter_mut()).for_each(|it| it.root = it.root.and_then(new_id));
}

fn renumber(findings: &mut Findings, new_id: impl Fn(FlowId) -> Option<FlowId>) {
    for flow in &mut findings.flows {
        flow.parent = flow.parent.and_then(&new_id);
    }
    let released = findings.releases.iter_mut().flat_map(|it| &mut it.rows);
    for row in (findings.snapshots.iter_mut())
        .flat_map(|it| &mut it.rows)
        .chain(released)
    {
        row.flows = row.flows.iter().filter_map(|&id| new_id(id)).collect();
    }
    for held in findings.faults.iter_mut().flat_map(|it| &mut it.held) {
        held.flow = held.flow.and_then(&new_id);
    }
}

/// If the event is a step's output, adds that to the step.
pub fn keep_output(findings: &mut Findings, event: &Event) {
    if let Event::StepWrote {
        index,
        stream,
        masked,
        ..
    } = event
        && let Some(step) = findings.steps.get_mut(*index)
    {
        match stream {
            Stream::Output => step.output.extend(masked),
            Stream::KernelLog => step.kernel_log.extend(masked),
        }
    }
}

/// Of the snapshots called `name`, drops those that have no rows, and numbers the others.
pub fn drop_empty_snapshots(findings: &mut Findings, name: &str) {
    (findings.snapshots).retain(|it| it.name != name || !it.rows.is_empty());
    let kept = findings.snapshots.iter_mut().filter(|it| it.name == name);
    (1..)
        .zip(kept)
        .for_each(|(count, it)| it.name = numbered(name, count));
}

/// Tells whether two plays ran alike, as far as their snapshots, packets and faults show.
pub fn same_execution(a: &Findings, b: &Findings) -> bool {
    let moments = |findings: &Findings| -> Vec<u64> {
        let snapshots = findings
            .snapshots
            .iter()
            .map(|snapshot| snapshot.instructions);
        snapshots
            .chain(findings.packets.iter().map(|packet| packet.guest_ns))
            .chain(findings.faults.iter().map(|fault| fault.guest_ns))
            .collect()
    };
    moments(a) == moments(b)
}

/// Adds the findings of the play for another secret.
pub fn join(all: &mut Findings, mut next: Findings) {
    let (first_flow, first_stack) = (all.flows.len() as FlowId, all.stacks.len() as StackId);
    renumber(&mut next, |id| Some(first_flow + id));
    for flow in &mut next.flows {
        if let Writer::Code(code) = &mut flow.writer {
            code.stack += first_stack;
        }
        for stack in flow.freed_by.iter_mut().chain(&mut flow.loaded_by) {
            *stack += first_stack;
        }
    }
    for release in &mut next.releases {
        release.freed_by.stack += first_stack;
    }
    all.releases.extend(next.releases);
    all.releases.sort_by_key(|release| release.guest_ns);
    all.flows.extend(next.flows);
    all.stacks.extend(next.stacks);
    next.code_files.retain(|it| !all.code_files.contains(it));
    all.code_files.extend(next.code_files);
    next.binaries.retain(|it| !all.binaries.contains(it));
    all.binaries.extend(next.binaries);
    if all.cpu_features.is_empty() {
        all.cpu_features = next.cpu_features;
    }

    for (snapshot, more) in all.snapshots.iter_mut().zip(next.snapshots) {
        snapshot.rows.extend(more.rows);
        snapshot.exposures.extend(more.exposures);
    }
    for (fault, more) in all.faults.iter_mut().zip(next.faults) {
        let weight = |it: &Fault| it.held.as_ref().map(|it| (it.is_reached, it.tainted_bytes));
        if weight(&more) > weight(fault) {
            fault.held = more.held;
        }
    }
    for (packet, more) in all.packets.iter_mut().zip(next.packets) {
        for (tainted, also) in packet.tainted.iter_mut().zip(more.tainted) {
            *tainted |= also;
        }
    }
    for loss in next.losses {
        match all.losses.iter_mut().find(|known| known.kind == loss.kind) {
            Some(known) => known.count += loss.count,
            None => all.losses.push(loss),
        }
    }
}

//! Writes the findings as SARIF 2.1.0. A whole suite is one SARIF run, as code hosts expect of one tool.

mod code_flow;
mod locations;
mod rules;

use std::collections::BTreeSet;
use std::path::Path;

use linger_queries::baseline::Baseline;
use linger_queries::wording::losses;
use linger_queries::{
    CheckFinding, CheckResult, Masks, Run, Standing, Store, StoredFrame, Verdict,
};
use linger_scenario_format::Expectation;
use serde_json::{Value, json};

use super::comparison::surplus;
use super::outcome::Outcome;
use crate::answers::findings::distinct;
use crate::failure::Result;
use crate::output::escape_controls;
use locations::{Place, uri};
use rules::Rule;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
/// The key of a result's fingerprint, with the version of how it is made.
const FINGERPRINT: &str = "lingerFinding/v1";
/// A run's further results have no code flow.
const MAX_CODE_FLOWS: usize = 500;

/// The log that stands in until the command finishes. It has no `results`, since an empty list would
/// say that nothing was found.
pub fn unfinished() -> Vec<u8> {
    log(json!({
        "invocations": [{
            "executionSuccessful": false,
            "toolExecutionNotifications": [{ "level": "error", "message": message("linger did not finish") }],
        }],
    }))
}

pub fn report(outcomes: &[Outcome], baseline: Option<&Baseline>, store: &Path) -> Result<Vec<u8>> {
    let (mut results, mut notifications) = (Vec::new(), Vec::new());
    for outcome in outcomes {
        let mut checks = Vec::new();
        if let Some(name) = &outcome.run {
            let store = Store::open(store)?;
            let run = store.run(Some(name))?;
            // This file is made to be handed on, so it is masked even with --reveal.
            let masks = store.masks(&run, false)?;
            checks = store.checks(&run, &masks)?;
            let reader = Reader {
                store: &store,
                run: &run,
                masks: &masks,
                outcome,
            };
            results.extend(reader.results(&checks)?);
        }
        notifications.extend(notifications_of(outcome, &checks, baseline));
    }
    let mut checks = outcomes.iter().flat_map(|it| &it.checks);
    if checks.all(|it| it.result.verdict == Verdict::Skipped) {
        notifications.push(json!({ "level": "error", "message": message("no check was judged") }));
    }
    Ok(log(json!({
        "invocations": [{
            "executionSuccessful": notifications.iter().all(|it| it["level"] != "error"),
            "toolExecutionNotifications": notifications,
        }],
        "artifacts": artifacts(outcomes),
        "results": results,
        "properties": { "runs": Vec::from_iter(outcomes.iter().map(provenance)) },
    })))
}

fn log(mut run: Value) -> Vec<u8> {
    let rules = Rule::ALL.map(Rule::descriptor);
    run["tool"] = json!({ "driver": { "name": "linger", "version": env!("CARGO_PKG_VERSION"), "rules": rules } });
    let mut log = json!({ "$schema": SCHEMA, "version": "2.1.0", "runs": [run] });
    drop_nulls(&mut log);
    format!("{log:#}\n").into_bytes()
}

/// SARIF leaves out what is not known.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, it| !it.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Viewers read `{0}` as a placeholder and `[text](target)` as a link, and the guest's text must be neither.
fn message(text: &str) -> Value {
    let lines = Vec::from_iter(text.lines().map(escape_controls)).join("\n");
    json!({ "text": lines.replace('{', "{{").replace('}', "}}").replace("](", "] (") })
}

/// What keeps the results from being complete, and what the baseline has to spare.
fn notifications_of(
    outcome: &Outcome,
    checks: &[CheckResult],
    baseline: Option<&Baseline>,
) -> Vec<Value> {
    let undecided = checks.iter().filter(|it| it.verdict == Verdict::Undecided);
    let undecided = undecided.map(|it| format!("{}: {}", it.title(), it.explanation()));
    let errors = (outcome.failure.iter().cloned().chain(undecided))
        .map(|it| ("error", format!("no verdict: {it}")));
    let warnings = losses(&outcome.losses)
        .into_iter()
        .map(|it| ("warning", it));
    let unneeded = baseline
        .into_iter()
        .flat_map(|it| surplus(it, outcome))
        .map(|it| {
            let (identity, what) = (&it.description.identity, it.description.summary(it.at));
            (
                "note",
                format!(
                    "baseline entry {identity}: {}: {what}: {}",
                    it.label, it.size
                ),
            )
        });
    let all = errors.chain(warnings).chain(unneeded);
    all.map(|(level, text)| json!({ "level": level, "message": message(&format!("{}: {text}", outcome.title)) }))
        .collect()
}

fn artifacts(outcomes: &[Outcome]) -> Vec<Value> {
    let binaries = BTreeSet::from_iter(outcomes.iter().flat_map(|it| &it.provenance.binaries));
    let artifacts = binaries.into_iter().map(|it| {
        json!({
            "location": { "uri": format!("file://{}", uri(&it.path)) },
            "description": message("A program or library in the guest that touched a secret."),
            "roles": ["analysisTarget"],
            "hashes": it.sha256.as_ref().map(|hash| json!({ "sha-256": hash })),
            "properties": { "buildId": it.build_id },
        })
    });
    artifacts.collect()
}

fn provenance(outcome: &Outcome) -> Value {
    let (it, is_stored) = (&outcome.provenance, outcome.run.is_some());
    json!({
        "run": outcome.run,
        "scenario": outcome.scenario,
        "kernel": outcome.kernel,
        "seed": is_stored.then_some(it.seed),
        "versions": it.versions,
        "cpuFeatures": it.cpu_features,
    })
}

struct Reader<'a> {
    store: &'a Store,
    run: &'a Run,
    masks: &'a Masks,
    outcome: &'a Outcome,
}

impl Reader<'_> {
    fn results(&self, checks: &[CheckResult]) -> Result<Vec<Value>> {
        let mut results = Vec::new();
        for found in distinct(&self.outcome.findings) {
            let check = checks.iter().find(|it| it.seq == found.seq);
            results.push(self.of_finding(found, check, results.len() < MAX_CODE_FLOWS)?);
        }
        for check in checks.iter().filter(|it| it.verdict == Verdict::Fail) {
            if check.expectation == Expectation::Some {
                let text = format!(
                    "The check \"{}\" failed: {}.",
                    check.title(),
                    check.explanation()
                );
                results.push(self.result(Rule::NothingFound, &text, self.place(None, &[])));
            }
            for id in self.store.faults_found_by(self.run, check)? {
                let fault = self.store.fault(id, self.masks)?;
                let caller = fault.caller.as_deref();
                let text = format!(
                    "Kefence reported a fault ({}, {}) in {}, at offset {} of a buffer of {} bytes. `linger why --fault {id}` shows it.",
                    fault.kind,
                    fault.access,
                    caller.unwrap_or("unknown code"),
                    fault.offset,
                    fault.size
                );
                let place = self.place(StoredFrame::line_of(&fault.frames, caller), &fault.frames);
                results.push(self.result(Rule::Fault, &text, place));
            }
        }
        Ok(results)
    }

    fn place<'p>(&'p self, source_line: Option<&'p str>, frames: &'p [StoredFrame]) -> Place<'p> {
        Place {
            source_line,
            frames,
            scenario: &self.outcome.scenario,
        }
    }

    fn result(&self, rule: Rule, text: &str, place: Place) -> Value {
        json!({
            "ruleId": rule.id(),
            "ruleIndex": rule as usize,
            "level": "error",
            "message": message(&format!("{}: {text}", self.outcome.title)),
            "locations": [place.location(None)],
            "properties": { "run": self.run.name },
        })
    }

    fn of_finding(
        &self,
        found: &CheckFinding,
        check: Option<&CheckResult>,
        has_code_flow: bool,
    ) -> Result<Value> {
        let (finding, it) = (&found.finding, &found.finding.description);
        let mut text = format!(
            "{}: {}.",
            it.summary(finding.snapshot.as_deref()),
            found.size()
        );
        text.extend(
            it.written_by
                .iter()
                .map(|path| format!(" Written by {path}.")),
        );
        text.extend(it.freed_by.iter().map(|path| format!(" Freed by {path}.")));
        let steps = self.steps(finding, has_code_flow)?;
        let frames = steps.blamed(it.release_kind.is_some());
        let place = self.place(finding.source_line.as_deref(), frames);

        let mut result = self.result(Rule::of(it), &text, place);
        let (scope, at) = (
            &self.outcome.scope,
            finding.snapshot.as_deref().unwrap_or_default(),
        );
        result["partialFingerprints"][FINGERPRINT] =
            format!("{}/{}/{at}/{}", scope.scenario, scope.kernel, it.identity).into();
        result["codeFlows"] = steps.code_flows(&self.outcome.scenario);
        result["baselineState"] = json!(found.standing.map(|standing| match standing {
            Standing::New => "new",
            Standing::Grown => "updated",
            Standing::Accepted => "unchanged",
        }));
        // If one result says whether it is suppressed, all must.
        result["suppressions"] = json!(found.standing.map(|_| [(); 0]));
        if found.standing == Some(Standing::Accepted) {
            result["level"] = "note".into();
            result["suppressions"] = json!([{ "kind": "external", "status": "accepted", "justification": found.reason }]);
        }
        result["properties"] = json!({
            "run": self.run.name,
            "check": check.map(CheckResult::title),
            "identity": it.identity,
            "bytes": finding.amount.bytes,
            "residueId": finding.residue_id,
            "releaseId": finding.release_id,
        });
        Ok(result)
    }
}

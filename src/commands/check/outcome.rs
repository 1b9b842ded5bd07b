//! The result of one run in a suite of checks, as text for the terminal and as records for JSON and CSV.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use linger_pipeline::{Plan, Stored};
use linger_queries::baseline::{Review, Scope};
use linger_queries::wording::{
    KeyKind, author, first_few, key_cure, key_history, number, stack_down_to_program, twin_finding,
};
use linger_queries::{
    CheckFinding, CheckResult, Masks, Provenance, ResultSet, Store, StoredFrame, StoredRelease,
    StoredRow, Value, Verdict,
};
use linger_records::Loss;
use linger_scenario_format::Scenario;

use crate::answers;
use crate::failure::Result;
use crate::output::{count, line, screen_width, wrap};

const ROWS_SHOWN: usize = 8;
const CONTENTS_SHOWN: usize = 4;

pub struct Outcome {
    pub title: String,
    pub scenario: String,
    pub kernel: String,
    pub time: Duration,
    /// The run's name in the store, or `None` if it failed before it could be stored.
    pub run: Option<String>,
    /// Why the run has no verdict, if it has none.
    pub failure: Option<String>,
    /// What the run could not model, check or record, which limits what a pass proves.
    pub losses: Vec<Loss>,
    pub checks: Vec<Judged>,
    pub scope: Scope,
    /// What the checks count, with what a baseline has excused.
    pub findings: Vec<CheckFinding>,
    /// This is set if the run has a baseline, and it and all its checks have verdicts.
    pub review: Option<Review>,
    pub provenance: Provenance,
}

pub struct Judged {
    pub result: CheckResult,
    /// A paragraph for each of the worst rows, releases or faults that failed the check.
    pub offenders: String,
    pub offender_ids: Vec<i64>,
    /// What the worst of those rows or releases hold, in words.
    pub contents: String,
}

impl Outcome {
    pub fn new(title: &str, scenario: &Scenario, time: Duration) -> Self {
        Self {
            title: title.to_owned(),
            scenario: scenario.name.clone(),
            kernel: scenario.guest.kernel.name(),
            time,
            run: None,
            failure: None,
            losses: Vec::new(),
            checks: Vec::new(),
            scope: Scope::of(scenario),
            findings: Vec::new(),
            review: None,
            provenance: Provenance::default(),
        }
    }

    /// Only a run that has passed may update a baseline. If a check that expects some has failed, the
    /// scenario may not have reached the code that leaks.
    pub fn passing_review(&self) -> Option<&Review> {
        self.review.as_ref().filter(|it| it.has_passed)
    }

    pub fn read(&mut self, store: &Path, (plan, stored): (&Plan, &Stored), reveal: bool) -> Result {
        let store = Store::open(store)?;
        self.read_checks(&store, &stored.name, reveal)?;
        if plan.baseline.is_some() {
            self.review = store.review(&store.run(Some(&stored.name))?, &plan.scenario)?;
        }
        self.failure = self.failure.as_deref().map(|reason| stored.explain(reason));
        Ok(())
    }

    pub(super) fn read_checks(&mut self, store: &Store, run: &str, reveal: bool) -> Result {
        let run = store.run(Some(run))?;
        let masks = store.masks(&run, reveal)?;
        self.losses = store.losses(&run)?;
        self.findings = store.check_findings(&run)?;
        self.provenance = store.provenance(&run, &store.masks(&run, false)?)?;
        self.run = Some(run.name.clone());
        self.failure = run.failure.clone();
        for result in store.checks(&run, &masks)? {
            let rows = match result.verdict {
                Verdict::Fail => store.found_by(&run, &result, &masks)?,
                _ => Vec::new(),
            };
            let mut offenders = describe_rows(store, &rows, &masks)?;
            let mut contents = Vec::from_iter(rows.iter().map(StoredRow::contents));
            let mut offender_ids = Vec::from_iter(rows.iter().map(|row| row.id));
            if result.verdict == Verdict::Fail {
                let faults = store.faults_found_by(&run, &result)?;
                offenders += &answers::faults::list(store, &faults, &masks, "    ")?;
                offender_ids.extend(faults);
                let releases = store.releases_found_by(&run, &result, &masks)?;
                offenders += &describe_releases(store, &releases, &masks)?;
                offender_ids.extend(releases.iter().map(|it| it.held.id));
                contents.extend(releases.iter().map(|it| it.held.contents()));
            }
            self.checks.push(Judged {
                result,
                offenders,
                offender_ids,
                contents: first_few(contents, CONTENTS_SHOWN),
            });
        }
        Ok(())
    }

    pub fn screen(&self) -> String {
        let run = self.run.as_ref().map(|run| format!(" (run {run})"));
        let mut text = line(format!("{}{}", self.title, run.unwrap_or_default()));
        if let Some(failure) = &self.failure {
            text.extend(
                format!("no verdict: {failure}")
                    .lines()
                    .map(|it| line(format!("  {it}"))),
            );
        }
        for check in &self.checks {
            text += &format!("  {}{}", answers::check(&check.result), check.offenders);
        }
        text.extend(
            answers::losses(&self.losses)
                .lines()
                .map(|it| format!("  {it}\n")),
        );
        text + "\n"
    }
}

/// Describes the worst rows. A key may be spread over dozens, so one row stands for all the material
/// of one kind in one holder.
fn describe_rows(store: &Store, rows: &[StoredRow], masks: &Masks) -> Result<String> {
    let mut seen = HashSet::new();
    let distinct = rows.iter().filter(|row| match KeyKind::of(row) {
        Some(kind) => seen.insert((row.named_secret(), &row.made_from, kind, &row.holder)),
        None => true,
    });
    let shown = Vec::from_iter(distinct.take(ROWS_SHOWN));
    let paragraphs = shown.iter().map(|row| paragraph(store, row, masks));
    let mut text = paragraphs.collect::<Result<String>>()?;
    if rows.len() > shown.len() {
        let rest = count((rows.len() - shown.len()) as u64, "more row");
        text += &format!("    and {rest}; the SQL view `check_rows` lists them all\n");
    }
    Ok(text)
}

/// Describes the worst release of each freeing line, as a loop may release many times.
fn describe_releases(store: &Store, releases: &[StoredRelease], masks: &Masks) -> Result<String> {
    let mut sites = HashSet::new();
    let distinct = releases.iter().filter(|it| {
        sites.insert((
            it.held.named_secret(),
            KeyKind::of(&it.held),
            it.freeing.site(),
        ))
    });
    let shown = Vec::from_iter(distinct.take(ROWS_SHOWN));
    let mut text = String::new();
    for release in &shown {
        text += &answers::releases::paragraph(store, release, masks, "    ")?;
        text += &about_key(store, &release.held, masks, "         ", 8)?;
    }
    if releases.len() > shown.len() {
        let rest = count((releases.len() - shown.len()) as u64, "more release");
        text += &format!("    and {rest}; the SQL view `check_releases` lists them all\n");
    }
    Ok(text)
}

fn paragraph(store: &Store, row: &StoredRow, masks: &Masks) -> Result<String> {
    let state = row.state.map(|state| format!(" ({})", state.name()));
    let detail = row.detail.as_ref().map(|detail| format!("; {detail}"));
    let what = format!(
        "{}, in {}{}{}",
        row.contents(),
        row.holder.label(),
        state.unwrap_or_default(),
        detail.unwrap_or_default()
    );
    let mut text = wrap(&format!("    row {}: ", row.id), &what, screen_width());
    let frames = row
        .writer_flow_id
        .map(|id| store.frames(id, masks))
        .transpose()?
        .unwrap_or_default();
    let line = StoredFrame::line_of(&frames, row.caller.as_deref());
    let mut by = match row.tracked && row.flow_id.is_some() {
        true => author(row.writer.as_deref(), row.caller.as_deref()),
        false => "code that tracking did not follow".to_owned(),
    };
    by.extend(line.map(|line| format!(" ({line})")));
    text += &wrap("      written by ", &by, screen_width());
    if frames.len() > 1 {
        text += &wrap(
            "      stack      ",
            &stack_down_to_program(&frames),
            screen_width(),
        );
    }
    if let Some(finding) = row.twins.filter(|_| !row.recoverable) {
        text += &wrap("      twins      ", twin_finding(finding), screen_width());
    }
    Ok(text + &about_key(store, row, masks, "      ", 11)?)
}

/// Says where a key came from and how to get rid of it. Each field's name is padded to `width`.
fn about_key(
    store: &Store,
    row: &StoredRow,
    masks: &Masks,
    indent: &str,
    width: usize,
) -> Result<String> {
    let written = row.writer_flow_id.map(|id| store.frames(id, masks));
    let fields = [
        (
            "key",
            store.key_origin_of(row, masks)?.as_ref().map(key_history),
        ),
        (
            "cure",
            key_cure(row, &written.transpose()?.unwrap_or_default()),
        ),
    ];
    let field = |(name, text): (&str, Option<String>)| {
        Some(wrap(
            &format!("{indent}{name:<width$}"),
            &text?,
            screen_width(),
        ))
    };
    Ok(fields.into_iter().filter_map(field).collect())
}

/// Makes one record for each check, and one without a `seq` for each run that has no verdict. Programs
/// read these, so messages and losses appear as they are stored.
pub fn records(outcomes: &[Outcome]) -> ResultSet {
    let columns = "scenario kernel run losses verdict message seq snapshot expect condition found_bytes rows view holds check_name";
    let columns = Vec::from_iter(columns.split(' '));
    let mut rows = Vec::new();
    for outcome in outcomes {
        let mut add = |verdict: Verdict, message: &str, rest: Vec<Value>| {
            let mut row = vec![
                outcome.scenario.clone().into(),
                outcome.kernel.clone().into(),
                outcome.run.clone().into(),
                Vec::from_iter(
                    outcome
                        .losses
                        .iter()
                        .map(|it| format!("{} ({})", it.kind, it.count)),
                )
                .join(", ")
                .into(),
                verdict.name().to_owned().into(),
                message.to_owned().into(),
            ];
            row.extend(rest);
            row.resize(columns.len(), Value::Null);
            rows.push(row);
        };
        if let Some(failure) = &outcome.failure {
            add(Verdict::Undecided, failure, Vec::new());
        }
        for Judged {
            result,
            offender_ids,
            contents,
            ..
        } in &outcome.checks
        {
            let ids = Vec::from_iter(offender_ids.iter().map(i64::to_string));
            let rest = vec![
                result.seq.into(),
                result.snapshot.clone().into(),
                result.expectation.name().to_owned().into(),
                result.condition.clone().into(),
                number(result.found_bytes),
                ids.join(" ").into(),
                result.view.name().to_owned().into(),
                contents.clone().into(),
                result.name.clone().into(),
            ];
            add(result.verdict, &result.message, rest);
        }
    }
    ResultSet::new(&columns, rows)
}

//! Draws a run, a suite of runs, or two runs side by side, as a self-contained HTML page.
//!
//! The markup is in `templates/`, and the template engine escapes all text.

mod blame;
mod colour;
mod comparison;
mod findings;
mod graph;
mod ids;
mod lifetimes;
mod memory_map;
mod releases;
mod setup;
mod survivors;
mod table;
mod timeline;
mod verdict;

use askama::Template;
use linger_scenario_format::Expectation;

use crate::error::Result;
use crate::store::{CheckResult, Masks, Run, Store, StoredRelease, StoredRow, Verdict};
use crate::wording::{self, ExposureLine, exposure_lines};
use comparison::Pair;
use findings::{Finding, Findings, Rank};
use graph::Graph;
use memory_map::MemoryMap;
use releases::Releases;
use setup::Setup;
use table::Table;
use timeline::Timeline;
use verdict::{Standing, Statement};

/// The longest secret that is drawn byte by byte.
const DRAWN_BYTES: usize = 64;
const FINDINGS_SHOWN: usize = 300;
/// The call stacks of later findings are folded away.
const FINDINGS_UNFOLDED: usize = 3;

/// A copy that a snapshot saw, or that memory held when it was given back.
#[derive(Clone, Copy)]
pub enum Leftover<'a> {
    Row(&'a StoredRow),
    Release(&'a StoredRelease),
}

impl<'a> Leftover<'a> {
    fn held(self) -> &'a StoredRow {
        match self {
            Self::Row(row) => row,
            Self::Release(release) => &release.held,
        }
    }
}

/// Gives the usual cure for a copy in a program's memory.
pub type Cure = fn(&Store, Leftover, &Masks) -> Option<&'static str>;

/// A run that belongs to the suite, but that the store does not have.
pub struct MissingRun {
    pub title: String,
    pub reason: String,
}

/// What a page covers.
pub struct Report<'a> {
    pub runs: &'a [Run],
    pub missing: &'a [MissingRun],
    /// Whether two runs are compared, and not taken as a suite.
    pub compares: bool,
    /// The page contains no byte of any secret unless this is set.
    pub reveal: bool,
    pub cure: Cure,
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    title: String,
    reveal: bool,
    verdict: Statement,
    findings: Vec<Finding>,
    pair: Option<Pair>,
    missing: Vec<(&'a MissingRun, Statement)>,
    runs: Vec<RunSections<'a>>,
}

struct RunSections<'a> {
    /// This names the run in links, as its own name may hold any character.
    number: usize,
    run: &'a Run,
    description: String,
    verdict: Statement,
    setup: Setup,
    exposures: Vec<(String, ExposureLine)>,
    /// Whether any snapshot has key material.
    has_material: bool,
    checks: Vec<CheckResult>,
    losses: Vec<String>,
    releases: Releases,
    timeline: Timeline,
    graph: Graph,
    map: MemoryMap,
    lifetimes: Option<lifetimes::Plot>,
    survivors: Option<survivors::Plot>,
    table: Table,
    snapshots: Vec<(String, u64)>,
}

impl Store {
    pub fn report(&self, report: &Report) -> Result<String> {
        let mut findings = Findings::default();
        let runs = (1..).zip(report.runs);
        let runs = runs.map(|run| self.sections(run, report, &mut findings));
        let mut runs = runs.collect::<Result<Vec<_>>>()?;
        if let ([a, b], true) = (&runs[..], report.compares) {
            let both = [a.run, b.run];
            let pair = Pair::read(self, both, [&a.setup, &b.setup], report.reveal)?;
            let page = Page {
                title: format!("{} and {}", a.run.name, b.run.name),
                verdict: Statement::of_comparison(both, &pair.comparison, &b.verdict),
                pair: Some(pair),
                ..Page::new(runs, &[], findings, report.reveal)
            };
            return Ok(page.render()?);
        }
        runs.sort_by_key(|it| it.verdict.standing);
        Ok(Page::new(runs, report.missing, findings, report.reveal).render()?)
    }

    fn sections<'a>(
        &self,
        (number, run): (usize, &'a Run),
        report: &Report,
        findings: &mut Findings,
    ) -> Result<RunSections<'a>> {
        let masks = self.masks(run, report.reveal)?;
        let snapshots = self.snapshot_times(run)?;
        let mut exposures = Vec::new();
        for (name, _) in &snapshots {
            let summaries = self.summaries(run, Some(name), None, &masks)?;
            let lines = exposure_lines(&summaries).into_iter();
            exposures.extend(lines.map(|line| (name.clone(), line)));
        }
        let table = Table::read(self, run, &masks, report)?;
        let last = snapshots.last().map_or("", |(name, _)| name);
        let checks = self.checks(run, &masks)?;
        let remains = findings.add_run((self, run, &masks), &checks, last, report.cure)?;
        Ok(RunSections {
            number,
            run,
            description: masks.apply(run.description.clone()),
            verdict: Statement::of_run(run, &checks, &remains),
            setup: Setup::read(self, run, &masks)?,
            has_material: exposures.iter().any(|it| it.1.material_bytes > 0),
            exposures,
            checks,
            losses: wording::losses(&self.losses(run)?),
            releases: Releases::read(self, run, &masks)?,
            timeline: Timeline::read(self, run, &snapshots, &masks)?,
            graph: Graph::new(&table, self.last_writes(run, last, &masks)?),
            map: MemoryMap::read(self, run, &snapshots)?,
            lifetimes: lifetimes::Plot::read(self, run, &masks)?,
            survivors: survivors::Plot::read(self, run, &snapshots, &masks)?,
            table,
            snapshots,
        })
    }
}

/// The page for a suite that stored no run, and so may have no store.
pub fn report_without_runs(missing: &[MissingRun]) -> Result<String> {
    Ok(Page::new(Vec::new(), missing, Findings::default(), false).render()?)
}

impl<'a> Page<'a> {
    fn new(
        runs: Vec<RunSections<'a>>,
        missing: &'a [MissingRun],
        findings: Findings,
        reveal: bool,
    ) -> Self {
        let with_verdict = |it: &'a MissingRun| (it, Statement::of_missing_run(&it.reason));
        let missing = Vec::from_iter(missing.iter().map(with_verdict));
        let verdicts = runs.iter().map(|it| &it.verdict);
        let verdicts = Vec::from_iter(verdicts.chain(missing.iter().map(|it| &it.1)));
        Self {
            title: match (&runs[..], &missing[..]) {
                ([only], []) => only.run.name.clone(),
                ([], [only]) => only.0.title.clone(),
                _ => format!("A suite of {} runs", verdicts.len()),
            },
            reveal,
            verdict: Statement::of_suite(&verdicts),
            findings: findings.sorted(),
            pair: None,
            missing,
            runs,
        }
    }

    fn is_suite(&self) -> bool {
        self.pair.is_none() && self.has_several_runs()
    }

    fn has_several_runs(&self) -> bool {
        self.runs.len() + self.missing.len() > 1
    }

    /// The runs whose evidence stands side by side.
    fn groups(&self) -> impl Iterator<Item = &[RunSections<'a>]> {
        self.runs.chunks(if self.pair.is_some() { 2 } else { 1 })
    }

    fn is_incomplete(&self) -> bool {
        let is_broken = |it: &RunSections| {
            it.run.failure.is_some() || it.verdict.standing == Standing::NoVerdict
        };
        !self.missing.is_empty() || self.runs.iter().any(is_broken)
    }

    fn loss_count(&self) -> u64 {
        self.runs.iter().map(|it| it.losses.len() as u64).sum()
    }

    fn losses_in_words(&self) -> String {
        wording::count(self.loss_count(), "limit")
    }

    fn findings_in_words(&self) -> String {
        wording::count(self.findings.len() as u64, "finding")
    }

    fn failing_count(&self) -> usize {
        let findings = self.findings.iter();
        findings.filter(|it| it.rank == Rank::Fails).count()
    }

    /// The findings after this many are folded away, so that the checks stay within reach.
    fn findings_in_front(&self) -> usize {
        self.failing_count().clamp(6, 20)
    }

    fn stored_at(&self) -> Option<String> {
        let times = || self.runs.iter().map(|it| &it.setup.stored_at);
        let (first, last) = (times().min()?, times().max()?);
        Some(match first == last {
            true => format!("Recorded at {first}."),
            false => format!("Recorded from {first} to {last}."),
        })
    }
}

/// The CSS class and the word for a check's verdict. A check that has found the leak that it expects
/// passes, but must not look like a clean result.
fn badge(check: &CheckResult) -> (&'static str, &'static str) {
    match (check.verdict, check.expectation) {
        (Verdict::Pass, Expectation::Some) => ("warn", "found, as expected"),
        (Verdict::Pass, Expectation::None) => ("good", "pass"),
        (Verdict::Fail, _) => ("bad", "fail"),
        (Verdict::Undecided, _) => ("unsure", "no verdict"),
        (Verdict::Skipped, _) => ("plain", "skipped"),
    }
}

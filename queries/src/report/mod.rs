//! Draws one run, or two side by side, as a self-contained HTML page.
//!
//! The markup is in `templates/`, and the template engine escapes all text.

mod colour;
mod graph;
mod lifetimes;
mod memory_map;
mod releases;
mod survivors;
mod table;
mod timeline;

use askama::Template;

use crate::error::Result;
use crate::store::{CheckResult, Comparison, Run, Store};
use crate::wording::{self, ExposureLine, exposure_lines};
use graph::Graph;
use memory_map::MemoryMap;
use releases::Releases;
use table::Table;
use timeline::Timeline;

/// The longest secret that is drawn byte by byte.
const DRAWN_BYTES: usize = 64;

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    title: String,
    reveal: bool,
    comparison: Option<Comparison>,
    runs: Vec<RunSections<'a>>,
}

struct RunSections<'a> {
    run: &'a Run,
    description: String,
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
    /// Returns the page. It contains no byte of any secret unless `reveal` is set.
    pub fn report(&self, runs: &[Run], reveal: bool) -> Result<String> {
        let sections = runs.iter().map(|run| self.sections(run, reveal));
        let page = Page {
            title: Vec::from_iter(runs.iter().map(|run| &*run.name)).join(" and "),
            reveal,
            comparison: match runs {
                [a, b] => Some(self.compare([a, b], reveal)?),
                _ => None,
            },
            runs: sections.collect::<Result<_>>()?,
        };
        Ok(page.render()?)
    }

    fn sections<'a>(&self, run: &'a Run, reveal: bool) -> Result<RunSections<'a>> {
        let masks = self.masks(run, reveal)?;
        let snapshots = self.snapshot_times(run)?;
        let mut exposures = Vec::new();
        for (name, _) in &snapshots {
            let summaries = self.summaries(run, Some(name), None, &masks)?;
            let lines = exposure_lines(&summaries).into_iter();
            exposures.extend(lines.map(|line| (name.clone(), line)));
        }
        let table = Table::read(self, run, &masks, reveal)?;
        let last = snapshots.last().map_or("", |(name, _)| name);
        Ok(RunSections {
            run,
            description: masks.apply(run.description.clone()),
            has_material: exposures.iter().any(|it| it.1.material_bytes > 0),
            exposures,
            checks: self.checks(run, &masks)?,
            losses: wording::losses(&self.losses(run)?),
            releases: Releases::read(self, run, &masks)?,
            timeline: Timeline::read(self, run, &snapshots, &masks)?,
            graph: Graph::new(&table, last),
            map: MemoryMap::read(self, run, &snapshots)?,
            lifetimes: lifetimes::Plot::read(self, run, &masks)?,
            survivors: survivors::Plot::read(self, run, &snapshots, &masks)?,
            table,
            snapshots,
        })
    }
}

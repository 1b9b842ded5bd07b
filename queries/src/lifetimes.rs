//! Stores and tabulates the lifetimes of a heap.

use linger_records::{Lifetimes, SPANS, Tally};
use rusqlite::{Connection, ToSql, params, params_from_iter};

use crate::error::Result;
use crate::masks::Masks;
use crate::query::{ResultSet, Value};
use crate::runs::Run;
use crate::store::{Store, collect};
use crate::words::{duration, number};

/// Columns of the view, and their titles.
const COUNTS: [(&str, &str); 5] = [
    ("allocated", "allocated"),
    ("written", "written"),
    ("freed", "freed"),
    ("never_overwritten", "never overwritten"),
    ("holes", "holes"),
];

pub(crate) fn insert(connection: &Connection, run_id: i64, lifetimes: &Lifetimes) -> Result<()> {
    let mut total = Tally::default();
    lifetimes.sites.iter().for_each(|(_, it)| total.add(it));
    let sites = lifetimes.sites.iter().map(|(name, it)| (Some(name), it));
    let mut statement = connection.prepare(include_str!("../sql/write/lifetime.sql"))?;
    for (site, it) in sites.chain([(None, &total)]) {
        let names = params![run_id, lifetimes.process, site];
        let counts = [it.allocated, it.written, it.freed, it.overwritten, it.holes];
        let spans = it
            .spans()
            .map(|span| [0, 1].map(|at| Some(span?[at].round() as u64)));
        let numbers = Vec::from_iter(
            counts
                .map(Some)
                .into_iter()
                .chain(spans.into_iter().flatten()),
        );
        let numbers = numbers.iter().map(|it| it as &dyn ToSql);
        statement.execute(params_from_iter(names.iter().copied().chain(numbers)))?;
    }

    let mut statement = connection.prepare(include_str!("../sql/write/lifetime_spread.sql"))?;
    for (span, buckets) in SPANS.iter().zip(&lifetimes.spread) {
        for (power, bytes) in buckets.iter().enumerate().filter(|(_, bytes)| **bytes > 0) {
            statement.execute(params![run_id, span, 1u64 << power, bytes])?;
        }
    }
    Ok(())
}

impl Store {
    /// The total, then the `sites` that wrote most. Empty if the run measured nothing.
    pub fn lifetimes(&self, run: &Run, sites: usize, masks: &Masks) -> Result<ResultSet> {
        let sql = include_str!("../sql/read/lifetimes.sql");
        let rows = collect(&self.connection, sql, params![run.name, sites + 1], |row| {
            let site = masks.get(row, "site")?;
            let mut cells = vec![Value::from(site.unwrap_or("all".into()))];
            for (count, _) in COUNTS {
                cells.push(number(row.get::<_, u64>(count)?));
            }
            for span in SPANS {
                let figure = |name| row.get::<_, Option<u64>>(&*format!("{span}_{name}_ns"));
                let both = figure("mean")?.zip(figure("deviation")?);
                cells.push(
                    both.map(|(a, b)| format!("{} ± {}", duration(a), duration(b)))
                        .into(),
                );
            }
            Ok(cells)
        })?;
        let columns = ["site"]
            .into_iter()
            .chain(COUNTS.map(|(_, title)| title))
            .chain(SPANS);
        Ok(ResultSet::new(&Vec::from_iter(columns), rows))
    }
}

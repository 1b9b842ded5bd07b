//! Stores how long the bytes of a heap lived.

use linger_records::{Lifetimes, SPANS, Tally};
use rusqlite::{Connection, ToSql, params, params_from_iter};

use crate::error::Result;

pub fn insert(connection: &Connection, run_id: i64, lifetimes: &Lifetimes) -> Result<()> {
    let mut total = Tally::default();
    lifetimes.sites.iter().for_each(|(_, it)| total.add(it));
    let sites = lifetimes.sites.iter().map(|(name, it)| (Some(name), it));
    let mut statement = connection.prepare(sql!("write/lifetime"))?;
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

    let mut statement = connection.prepare(sql!("write/lifetime_spread"))?;
    for (span, buckets) in SPANS.iter().zip(&lifetimes.spread) {
        for (power, bytes) in buckets.iter().enumerate().filter(|(_, bytes)| **bytes > 0) {
            statement.execute(params![run_id, span, 1u64 << power, bytes])?;
        }
    }
    Ok(())
}

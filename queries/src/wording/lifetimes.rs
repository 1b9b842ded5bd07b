//! Tabulates how long the bytes of a heap lived.

use linger_records::SPANS;

use super::numbers::{duration, number};
use crate::store::{ResultSet, SiteLifetimes, Value};

const COLUMNS: [&str; 6] = [
    "site",
    "allocated",
    "written",
    "freed",
    "never overwritten",
    "holes",
];

pub fn lifetimes_table(sites: &[SiteLifetimes]) -> ResultSet {
    let columns = [&COLUMNS[..], &SPANS].concat();
    ResultSet::new(&columns, sites.iter().map(cells).collect())
}

fn cells(it: &SiteLifetimes) -> Vec<Value> {
    let span = |(mean, deviation)| format!("{} ± {}", duration(mean), duration(deviation));
    let mut cells = vec![it.site.clone().unwrap_or("all".into()).into()];
    cells.extend(
        [
            it.allocated,
            it.written,
            it.freed,
            it.never_overwritten,
            it.holes,
        ]
        .map(number),
    );
    cells.extend(it.spans_ns.iter().map(|it| it.map(span).into()));
    cells
}

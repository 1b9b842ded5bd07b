//! Reads how long the bytes of a heap lived.

use linger_records::SPANS;
use rusqlite::params;

use super::runs::Run;
use crate::error::Result;
use crate::store::file::Store;
use crate::store::masks::Masks;

/// A row of the view `lifetimes`. Its counts are in bytes.
pub struct SiteLifetimes {
    /// The function that allocated the bytes, or `None` in the total for the whole heap.
    pub site: Option<String>,
    pub allocated: u64,
    pub written: u64,
    pub freed: u64,
    pub never_overwritten: u64,
    pub holes: u64,
    /// The mean and the standard deviation of each of [`SPANS`], if any byte was written.
    pub spans_ns: Vec<Option<(u64, u64)>>,
}

impl Store {
    /// The total for the whole heap, followed by the `sites` allocation sites with the most bytes
    /// written. The list is empty if the run measured no lifetimes.
    pub fn lifetimes(&self, run: &Run, sites: usize, masks: &Masks) -> Result<Vec<SiteLifetimes>> {
        let (sql, parameters) = (sql!("read/lifetimes"), params![run.name, sites + 1]);
        self.all(sql, parameters, |row| {
            let span = |span| {
                let figure = |name| row.get::<_, Option<u64>>(&*format!("{span}_{name}_ns"));
                Ok(figure("mean")?.zip(figure("deviation")?))
            };
            Ok(SiteLifetimes {
                site: masks.get(row, "site")?,
                allocated: row.get("allocated")?,
                written: row.get("written")?,
                freed: row.get("freed")?,
                never_overwritten: row.get("never_overwritten")?,
                holes: row.get("holes")?,
                spans_ns: SPANS.iter().map(span).collect::<rusqlite::Result<_>>()?,
            })
        })
    }

    /// The name of the processes whose heap was measured, and the number of sites that allocated from it.
    pub(crate) fn measured_heap(&self, run: &Run, masks: &Masks) -> Result<(String, usize)> {
        let sql = sql!("read/measured_heap");
        let (process, sites) = self.one(sql, [&run.name], |row| row.try_into())?;
        Ok((masks.apply(process), sites))
    }

    /// The histogram of one of [`SPANS`]: each bucket's upper bound in nanoseconds, and its bytes.
    pub(crate) fn lifetime_spread(&self, run: &Run, span: &str) -> Result<Vec<(u64, u64)>> {
        let (sql, names) = (sql!("read/lifetime_spread"), [&run.name, span]);
        self.all(sql, names, |row| row.try_into())
    }
}

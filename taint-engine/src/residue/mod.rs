//! Turns bytes and their tags into rows. docs/residue.md gives the rules.
//!
//! Tags and content each propose readings (`seeds`), and so does a search that ignores tags
//! (`search`). Those that chance explains are dropped (`chance`), the best of any that overlap win
//! (`claims`), and all other taint becomes rows that are not readable (`rows`).

mod anchors;
mod area;
mod chance;
mod claims;
mod crowds;
mod grams;
mod keyboard;
mod layout;
mod quota;
mod reading;
mod rows;
mod search;
mod seeds;
mod slicing;
mod spelling;
#[cfg(test)]
mod tests;

use std::ops::Range;

use linger_records::{Exposure, Row};

pub use area::Area;
use quota::Quota;
pub use quota::{MAX_PIECES, MAX_READABLE_BYTES};
use reading::Origin;
use rows::RowMaker;
use search::Search;
use seeds::Seeds;
use spelling::Spelling;

/// How many stretches of taint are examined at once, which bounds the memory that it takes.
const PART_STRETCHES: usize = 1 << 17;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Examined {
    /// Ascending by address, with no overlap.
    pub rows: Vec<Row>,
    /// Whole copies that have lost some of their taint, but not all.
    pub partly_tainted_copies: u64,
    /// It reached [`MAX_PIECES`] or [`MAX_READABLE_BYTES`], so the rows are too few.
    pub is_cut_short: bool,
}

/// Finds the residue of one secret.
pub struct Examiner {
    name: String,
    secret_length: usize,
    spellings: Vec<Spelling>,
    seeds: Seeds,
    search: Search,
    /// For a secret that ends in a line end, which most programs strip before they copy it.
    without_line_end: Option<Box<Self>>,
}

impl Examiner {
    pub fn new(name: &str, secret: &[u8]) -> Self {
        let spellings = spelling::all(secret);
        let line = secret.trim_ascii_end();
        let has_line_end = secret.ends_with(b"\n") && !line.is_empty();
        Self {
            without_line_end: has_line_end.then(|| Self::new(name, line).into()),
            name: name.into(),
            secret_length: secret.len(),
            seeds: Seeds::new(&spellings, secret.len()),
            search: Search::new(&spellings, secret),
            spellings,
        }
    }

    /// Takes memory or a disk image from before the secret entered. A spelling that is found there
    /// is no longer searched for.
    pub fn note_existing(&mut self, bytes: &[u8]) {
        self.search.exclude_existing(&self.spellings, bytes);
        if let Some(line) = &mut self.without_line_end {
            line.note_existing(bytes);
        }
    }

    /// The spellings that the search cannot check: those that existed already, or all of them for
    /// a secret so short that a match may be chance.
    pub fn uncheckable(&self) -> Vec<String> {
        match &self.without_line_end {
            Some(line) => line.uncheckable(),
            None => self.search.excluded().map(String::from).collect(),
        }
    }

    /// An area with very many stretches of taint is examined in parts, in order.
    pub fn examine(&self, area: &Area) -> impl Iterator<Item = Examined> {
        assert_eq!(area.bytes.len(), area.tags.len(), "each byte has one tag");
        let mut rest = Some(*area);
        std::iter::from_fn(move || {
            let mut part = rest.take()?;
            let mut stretches = Vec::from_iter(part.tainted_stretches().take(PART_STRETCHES + 1));
            if let Some(next) = stretches
                .drain(stretches.len().min(PART_STRETCHES)..)
                .next()
            {
                rest = Some(part.part(next.start..part.bytes.len()));
                part = part.part(0..next.start);
            }
            Some(self.examine_part(&part, &stretches))
        })
    }

    /// Takes rows of `area` that ascend, with their holders.
    pub fn fold_crowds(&self, rows: Vec<Row>, area: &Area) -> Vec<Row> {
        crowds::fold(rows, area, self.secret_length)
    }

    fn examine_part(&self, area: &Area, stretches: &[Range<usize>]) -> Examined {
        let mut examined = self.examine_whole(area, stretches);
        let Some(line) = &self.without_line_end else {
            return examined;
        };
        let rows = &mut examined.rows;
        let is_in_a_row = |missed: &Row| {
            let next = rows.partition_point(|row| row.address + row.length <= missed.address);
            rows.get(next)
                .is_some_and(|row| row.address < missed.address + missed.length)
        };
        let mut missed = line.examine_part(area, stretches).rows;
        missed.retain(|row| !row.tracked && !is_in_a_row(row));
        rows.extend(missed);
        rows.sort_by_key(|row| row.address);
        examined
    }

    /// Whole copies, by their content alone. That is for a value whose bytes carry no tags of its own.
    pub fn search(&self, area: &Area) -> Examined {
        let copies = self.search.copies(&self.spellings, area);
        Examined {
            is_cut_short: Quota::is_spent_by(&copies),
            rows: (self.row_maker(area)).cover(&claims::without_overlap(copies, area), &[]),
            partly_tainted_copies: 0,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    fn examine_whole(&self, area: &Area, stretches: &[Range<usize>]) -> Examined {
        let mut readings = self.seeds.readings(&self.spellings, area, stretches);
        let copies = self.search.copies(&self.spellings, area);
        let is_cut_short = Quota::is_spent_by(&readings) || Quota::is_spent_by(&copies);
        chance::drop_coincidences(&mut readings, area, stretches, self.secret_length);
        readings.extend(copies);
        let readings = claims::without_overlap(readings, area);
        let partly_tainted = readings
            .iter()
            .filter(|reading| reading.origin == Origin::PartlyTaintedCopy);
        Examined {
            partly_tainted_copies: partly_tainted.count() as u64,
            rows: self.row_maker(area).cover(&readings, stretches),
            is_cut_short,
        }
    }

    /// Which bytes of the secret these rows make readable, all together.
    pub fn exposure(&self, rows: &[Row], has_entered: bool) -> Exposure {
        let mut exposed = vec![false; self.secret_length];
        for row in rows
            .iter()
            .filter(|row| row.secret == self.name && row.form.is_readable())
        {
            for &position in &row.positions {
                exposed[position as usize] = true;
            }
        }
        Exposure {
            secret: self.name.clone(),
            exposed,
            has_entered,
        }
    }

    /// The part of `row` at the addresses `range`, with the same form. `area` must hold the row.
    pub fn slice(&self, row: &Row, range: Range<u64>, area: &Area) -> Row {
        let offset = |address: u64| {
            (address.clamp(row.address, row.address + row.length) - area.address) as usize
        };
        let span = offset(range.start)..offset(range.end.max(range.start));
        let whole = offset(0)..offset(u64::MAX);
        if span == whole {
            return row.clone();
        }
        let mut part = self.row_maker(area).row(span.clone(), row.form);
        if row.form.is_readable() {
            let within = span.start - whole.start..span.end - whole.start;
            part.positions =
                slicing::positions(row, &area.part(whole), within, &self.spellings, &self.seeds);
        }
        Row {
            encoding: row.encoding.clone(),
            tracked: row.tracked,
            holder: row.holder.clone(),
            flows: row.flows.clone(),
            ..part
        }
    }

    fn row_maker<'a>(&'a self, area: &'a Area) -> RowMaker<'a> {
        RowMaker {
            secret: &self.name,
            secret_length: self.secret_length,
            area,
        }
    }
}

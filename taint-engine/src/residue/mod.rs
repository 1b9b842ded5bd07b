//! Finds what is left of a secret in a range of memory, and describes it as rows.
//!
//! Tags say which bytes depend on the secret, but not whether someone could read the secret from
//! them. This module decides that by comparing the bytes with each known spelling of the secret.
//! For the secret `Zq7vK2xW`:
//!
//! ```text
//! bytes   Z q 7 v K 2 x W  . .  5 a 7 1 3 7  . .  ? ? ? ?
//! tags    0 1 2 3 4 5 6 7  - -  0 0 1 1 2 2  - -  mixed
//! rows    plain                 encoded, hex      derived
//! ```
//!
//! A *hit* is a range of bytes that spells a piece of the secret, and a *stretch* is a maximal run
//! of tainted bytes. [`Examiner::examine`] works in six steps:
//!
//! 1. `seeds` and `scan` find hits among the tainted bytes.
//! 2. `chance` drops the hits that random data could explain, or that `pointers` shows to be part
//!    of an address. `ciphertext` drops those that lie in a known ciphertext.
//! 3. `search` adds whole copies, found by content alone. A copy without taint shows that tracking
//!    missed a flow.
//! 4. `overlaps` keeps the best hit wherever several cover the same bytes.
//! 5. `rows` makes readable rows from the hits, and unreadable rows from the remaining taint.
//! 6. `material` takes from those the bytes that give the secret away without spelling it.
//!
//! docs/residue.md states the rules as a user sees them.

mod anchors;
mod area;
mod chance;
mod ciphertext;
mod crowds;
mod format;
mod hit;
mod material;
mod ngrams;
mod offset_seeds;
mod overlaps;
mod pages;
mod pieces;
mod pointers;
mod public_parts;
mod quota;
mod rows;
mod scan;
mod search;
mod seeds;
mod slicing;
mod spelling;
#[cfg(test)]
mod tests;

use std::ops::Range;

use linger_material::FoundKey;
use linger_records::{Decoded, Exposure, Form, Row};

pub use area::{Area, OffsetAt};
use ciphertext::Ciphertext;
use hit::HitKind;
pub use pages::Pages;
use pieces::Pieces;
use public_parts::PublicParts;
use quota::Quota;
pub use quota::{MAX_PIECES, MAX_READABLE_BYTES};
use rows::RowMaker;
use search::Search;
use seeds::Seeds;
use spelling::Spelling;

/// At most this many stretches are examined at once, to bound the host's memory use.
const PART_STRETCHES: usize = 1 << 17;

/// The residue found in an area, or in one part of a large area.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Examined {
    /// The rows are sorted by address and do not overlap.
    pub rows: Vec<Row>,
    /// The number of whole copies in which some symbols are tainted and others are not.
    pub partly_tainted_copies: u64,
    /// True if rows are missing because [`MAX_PIECES`] or [`MAX_READABLE_BYTES`] was reached.
    pub is_cut_short: bool,
    /// The tainted keys that their shape gave away, such as an AES schedule, and that are new.
    pub shaped_keys: Vec<FoundKey>,
}

/// Finds the residue of one secret.
pub struct Examiner {
    name: String,
    secret_length: usize,
    spellings: Vec<Spelling>,
    is_typed: bool,
    seeds: Seeds,
    search: Search,
    public_parts: PublicParts,
    ciphertext: Ciphertext,
    /// If the secret ends in a newline, this searches for it without its trailing white space,
    /// because most programs strip that before they copy a line.
    without_newline: Option<Box<Self>>,
    material: Option<material::Material>,
}

impl Examiner {
    pub fn new(name: &str, secret: &[u8]) -> Self {
        let line = secret.trim_ascii_end();
        let has_newline = secret.ends_with(b"\n") && !line.is_empty();
        Self {
            without_newline: has_newline.then(|| Self::new(name, line).into()),
            ..Self::of(name, secret, spelling::all(secret), None)
        }
    }

    /// Makes an examiner for a watched value, whose [`Self::search`] also finds long pieces.
    pub fn watching(name: &str, value: &[u8]) -> Self {
        let pieces = Pieces::of(&[value]);
        Self::of(name, value, spelling::all(value), Some(pieces))
    }

    /// Like [`Self::watching`], for many values that are joined into one secret. The search finds
    /// each value and its long pieces, as plain bytes only. A value must have at least 6 bytes.
    pub fn watching_each(name: &str, values: &[impl AsRef<[u8]>]) -> Self {
        let values = Vec::from_iter(values.iter().map(AsRef::as_ref));
        let joined = values.concat();
        let mut spellings = spelling::all(&joined);
        spellings.retain(|spelling| spelling.name == spelling::PLAIN);
        Self::of(name, &joined, spellings, Some(Pieces::of(&values)))
    }

    fn of(name: &str, secret: &[u8], spellings: Vec<Spelling>, pieces: Option<Pieces>) -> Self {
        Self {
            name: name.into(),
            secret_length: secret.len(),
            is_typed: true,
            seeds: Seeds::new(&spellings, secret.len()),
            search: Search::new(&spellings, secret, pieces),
            spellings,
            public_parts: PublicParts::default(),
            ciphertext: Ciphertext::default(),
            without_newline: None,
            material: None,
        }
    }

    /// Tells the examiner which parts of a key file reveal nothing.
    pub fn with_public_parts(self, decoded: &Decoded) -> Self {
        Self {
            public_parts: PublicParts::of(decoded),
            without_newline: (self.without_newline).map(|it| it.with_public_parts(decoded).into()),
            ..self
        }
    }

    /// Says whether the secret enters through the keyboard, as is assumed at first. If it does not,
    /// a byte that equals the code of one of its keys does so by chance, and is not readable.
    pub fn set_typed(&mut self, is_typed: bool) {
        if std::mem::replace(&mut self.is_typed, is_typed) != is_typed {
            let possible = |spelling: &&Spelling| is_typed || !spelling.format.is_key();
            let count = self.spellings.iter().take_while(possible).count();
            self.seeds = Seeds::new(&self.spellings[..count], self.secret_length);
        }
    }

    /// Scans memory or a disk image from before the first step. A piece of a watched value that is
    /// already there, such as the header of a key's format, proves nothing, so its bytes stop
    /// counting towards a piece in that spelling. Whole copies and tainted pieces change nothing.
    pub fn note_existing_pieces(&mut self, bytes: &[u8], tags: Option<&[u8]>) {
        (self.search).exclude_existing_pieces(&self.spellings, bytes, tags);
    }

    /// Returns how many of a watched value's bytes lie in pieces that existed beforehand.
    pub fn bytes_in_existing_pieces(&self) -> usize {
        self.search.bytes_in_existing_pieces()
    }

    /// Scans memory or a disk image from before the secret entered the guest. If a spelling already
    /// occurs there, an untainted copy of it proves nothing, so the search stops looking for it.
    pub fn note_existing(&mut self, bytes: &[u8]) {
        self.note_existing_in(bytes, None);
    }

    /// Like [`Self::note_existing`], for memory that starts at the first of `pages`.
    pub fn note_existing_in(&mut self, bytes: &[u8], pages: Option<Pages>) {
        self.search.exclude_existing(&self.spellings, bytes, pages);
        self.note_existing_material(bytes);
        if let Some(line) = &mut self.without_newline {
            line.note_existing_in(bytes, pages);
        }
    }

    /// Tells the examiner of a ciphertext that enters the guest with the tags of its plaintext.
    pub fn note_ciphertext(&mut self, bytes: &[u8], tags: &[u8]) {
        self.ciphertext.add(bytes, tags);
    }

    /// Returns the spellings that the search by content skips: those that existed before the secret
    /// entered, and those so short that they could match by chance.
    pub fn uncheckable(&self) -> Vec<String> {
        match &self.without_newline {
            Some(line) => line.uncheckable(),
            None => self.search.excluded().map(String::from).collect(),
        }
    }

    /// Turns `area` into rows. An area with very many stretches yields several results, in address
    /// order.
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
            let mut examined = match self.is_of_keys() {
                true => Examined::default(),
                false => self.examine_part(&part, &stretches),
            };
            self.add_material(&mut examined, &part, &stretches);
            Some(examined)
        })
    }

    /// Replaces each crowd (32 or more whole plain copies in one page, with the same holder and
    /// flows) by one row. `rows` must lie in `area`, be sorted by address, and have their holders
    /// and flows filled in.
    pub fn fold_crowds(&self, rows: Vec<Row>, area: &Area) -> Vec<Row> {
        match self.is_of_keys() {
            true => rows,
            false => crowds::fold(rows, area, self.secret_length),
        }
    }

    fn examine_part(&self, area: &Area, stretches: &[Range<usize>]) -> Examined {
        let mut examined = self.examine_whole(area, stretches);
        let Some(line) = &self.without_newline else {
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

    /// Finds copies by content alone, for a watched value that has no tags of its own. They are
    /// whole, unless the examiner was made by [`Self::watching`] or [`Self::watching_each`].
    pub fn search(&self, area: &Area) -> Examined {
        let mut copies = (self.search).copies(&self.spellings, &self.public_parts, area);
        let is_cut_short = Quota::is_spent_by(&copies);
        self.public_parts.drop_harmless(&mut copies);
        Examined {
            is_cut_short,
            rows: (self.row_maker(area)).cover(&overlaps::without_trimming(copies, area), &[]),
            ..Examined::default()
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn secret_length(&self) -> usize {
        self.secret_length
    }

    fn examine_whole(&self, area: &Area, stretches: &[Range<usize>]) -> Examined {
        let mut hits = scan::hits(&self.seeds, &self.spellings, area, stretches);
        let copies = (self.search).copies(&self.spellings, &self.public_parts, area);
        let is_cut_short = Quota::is_spent_by(&hits) || Quota::is_spent_by(&copies);
        chance::drop_coincidences(&mut hits, area, stretches, self.secret_length);
        self.ciphertext.drop_hits(&mut hits, area);
        hits.extend(copies);
        self.public_parts.drop_harmless(&mut hits);
        let mut hits = overlaps::without_overlap(hits, area);
        self.public_parts.join_over_gaps(&mut hits, area);
        let partly_tainted = hits
            .iter()
            .filter(|hit| hit.kind == HitKind::PartlyTaintedCopy);
        Examined {
            partly_tainted_copies: partly_tainted.count() as u64,
            rows: self.row_maker(area).cover(&hits, stretches),
            is_cut_short,
            shaped_keys: Vec::new(),
        }
    }

    /// Returns which bytes of the secret can be read from at least one of `rows`.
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
        self.public_parts.correct_exposure(&mut exposed);
        Exposure {
            secret: self.name.clone(),
            exposed,
            has_entered,
        }
    }

    /// Returns the part of `row` at the addresses `range`, for splitting a row where its holder
    /// changes. The part keeps the row's form. `area` must contain the row.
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
        let within = span.start - whole.start..span.end - whole.start;
        if self.is_of_keys() || row.assessment.material.is_some() {
            part = material::slice(row, part, within);
        } else if row.form.is_readable() {
            part.positions =
                slicing::positions(row, &area.part(whole), within, &self.spellings, &self.seeds);
        }
        if row.form.is_readable() && self.public_parts.has_all(part.positions.iter().copied()) {
            part = self.row_maker(area).row(span, Form::Transformed);
        }
        Row {
            secret: row.secret.clone(),
            encoding: row.encoding.clone().filter(|_| part.form == row.form),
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
            seeds: &self.seeds,
            area,
        }
    }
}

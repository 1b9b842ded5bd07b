//! Finds whole copies of the secret by content alone, as a cross-check on taint tracking.
//!
//! Tracking has blind spots, such as data that is copied through branches. A whole copy without
//! taint shows that one was hit, and the run then gives no verdict. `anchors` proposes offsets, and
//! this module verifies them and classifies each copy by its taint.
//!
//! A watched value has no taint to find its pieces by, so the search finds those too (see `pieces`).

use std::collections::BTreeSet;
use std::ops::Range;

use linger_records::Place;

use super::anchors::Anchors;
use super::format::SymbolFormat;
use super::hit::{Hit, HitKind};
use super::pieces::Pieces;
use super::public_parts::PublicParts;
use super::quota::Quota;
use super::spelling::Spelling;
use super::{Area, Pages};
use crate::tag::union;

/// A value with fewer non-zero bytes than this occurs by chance in gigabytes of memory, so it is
/// not searched for.
const MIN_BYTES: usize = 6;
/// This many symbols, spread over the secret, are compared before the full comparison.
const PROBES: usize = 16;
/// No cell of video memory is longer.
const BLANK: [u8; 8] = [0; 8];

pub struct Search {
    anchors: Anchors,
    /// The indices of the spellings that contain no fixed word, and so are tried at every offset.
    /// They occur only in VGA memory, which is small.
    unanchored: Vec<usize>,
    /// The names of the spellings that are not searched for.
    excluded: BTreeSet<&'static str>,
    /// Says which pieces count, if any do.
    pieces: Option<Pieces>,
}

impl Search {
    pub fn new(spellings: &[Spelling], secret: &[u8], pieces: Option<Pieces>) -> Self {
        let nonzero_bytes = secret.iter().filter(|&&byte| byte != 0).count();
        let too_short = spellings.iter().filter(|spelling| {
            !spelling.format.is_key() && nonzero_bytes.min(spelling.exact_bytes()) < MIN_BYTES
        });
        let excluded = too_short.map(|spelling| spelling.name).collect();
        Self::excluding(spellings, excluded, pieces)
    }

    fn excluding(
        spellings: &[Spelling],
        excluded: BTreeSet<&'static str>,
        pieces: Option<Pieces>,
    ) -> Self {
        let (unanchored, anchored): (Vec<_>, Vec<_>) = (0..spellings.len())
            .filter(|&number| !spellings[number].format.is_key())
            .filter(|&number| !excluded.contains(spellings[number].name))
            .partition(|&number| spellings[number].format == SymbolFormat::VgaCell);
        Self {
            anchors: Anchors::new(spellings, &anchored, pieces.as_ref()),
            unanchored,
            excluded,
            pieces,
        }
    }

    pub fn excluded(&self) -> impl Iterator<Item = &'static str> {
        self.excluded.iter().copied()
    }

    /// Stops searching for any spelling that has a whole copy in `bytes`.
    pub fn exclude_existing(&mut self, spellings: &[Spelling], bytes: &[u8], pages: Option<Pages>) {
        let mut excluded = self.excluded.clone();
        let pages = pages.map(|it| (it, it.address));
        self.each_copy(spellings, (bytes, pages), Place::Ram, |copy| {
            excluded.extend(copy.is_whole().then_some(copy.spelling.name));
        });
        if excluded != self.excluded {
            *self = Self::excluding(spellings, excluded, self.pieces.take());
        }
    }

    /// Stops counting the pieces that `bytes` hold, except those with taint.
    pub fn exclude_existing_pieces(
        &mut self,
        spellings: &[Spelling],
        bytes: &[u8],
        tags: Option<&[u8]>,
    ) {
        let mut existing = BTreeSet::new();
        self.each_copy(spellings, (bytes, None), Place::Ram, |copy| {
            let is_tainted = tags.is_some_and(|tags| union(&tags[copy.span.clone()]) != 0);
            if !copy.is_whole() && !is_tainted {
                let Range { start, end } = copy.positions();
                existing.insert((copy.spelling.name, start, end));
            }
        });
        if let Some(pieces) = &mut self.pieces {
            for (name, start, end) in existing {
                pieces.exclude(name, start..end);
            }
        }
    }

    pub fn bytes_in_existing_pieces(&self) -> usize {
        self.pieces.as_ref().map_or(0, Pieces::excluded_bytes)
    }

    /// Returns every whole copy and every piece that counts, except those whose untainted symbols
    /// all lie in a public range.
    pub fn copies<'a>(
        &self,
        spellings: &'a [Spelling],
        public_parts: &PublicParts,
        area: &Area,
    ) -> Vec<Hit<'a>> {
        let (mut copies, mut quota) = (Vec::new(), Quota::default());
        let pages = area.pages.map(|it| (it, area.address));
        self.each_copy(spellings, (area.bytes, pages), area.place, |copy| {
            if quota.is_spent() {
                return;
            }
            let (mut some_tainted, mut some_missed, mut some_public) = (false, false, false);
            for (span, index) in copy.symbols(area.bytes) {
                if area.tag_of(span.clone()) != 0 {
                    some_tainted = true;
                } else if public_parts.excuses(copy.spelling, index) {
                    continue;
                } else if area.touches_public(&span) {
                    some_public = true;
                } else {
                    some_missed = true;
                }
            }
            let kind = match (some_tainted, some_missed) {
                (true, true) => Some(HitKind::PartlyTaintedCopy),
                (false, true) => Some(HitKind::UntaintedCopy),
                (_, false) => (!some_public).then_some(HitKind::Taint),
            };
            if let Some(kind) = kind {
                quota.count(&copy.span);
                copies.push(Hit { kind, ..copy });
            }
        });
        copies
    }

    /// `pages` comes with the address of the bytes.
    fn each_copy<'a>(
        &self,
        spellings: &'a [Spelling],
        (bytes, pages): (&[u8], Option<(Pages, u64)>),
        place: Place,
        mut visit: impl FnMut(Hit<'a>),
    ) {
        let mut last_copy_end = vec![0; spellings.len()];
        // A piece of a repetitive value may overlap a whole copy, and must not hide it.
        let mut last_piece_end = vec![0; spellings.len()];
        let seeks_whole = self.pieces.as_ref().is_none_or(Pieces::is_of_one_value);
        let mut try_at = |number: usize, at: usize, index: usize| {
            let spelling = &spellings[number];
            if at < last_copy_end[number] {
                return;
            }
            if seeks_whole && let Some(copy) = whole_copy(spelling, bytes, at, index) {
                last_copy_end[number] = copy.span.end;
                visit(copy);
            } else if let Some(pieces) = &self.pieces
                && at >= last_piece_end[number]
                && let Some(piece) = pieces.find(spelling, bytes, at, index)
            {
                last_piece_end[number] = piece.span.end;
                visit(piece);
            }
        };
        self.anchors.scan(bytes, pages, |anchor, at| {
            try_at(anchor.spelling, at, anchor.index)
        });
        for &number in &self.unanchored {
            if spellings[number].occurs_in(place) {
                // Most of video memory is blank.
                let may_start_blank = spellings[number].match_start(&BLANK, 0).is_some();
                let is_blank = |at: usize| bytes[at..].first_chunk() == Some(&BLANK);
                let starts = (0..bytes.len()).filter(|&at| may_start_blank || !is_blank(at));
                starts.for_each(|at| try_at(number, at, 0));
            }
        }
    }
}

/// Returns the whole copy that has symbol `index` at offset `at`, if there is one.
fn whole_copy<'a>(
    spelling: &'a Spelling,
    bytes: &[u8],
    at: usize,
    index: usize,
) -> Option<Hit<'a>> {
    if spelling.format != SymbolFormat::Url {
        // Reject most candidates with a few probes. Otherwise a long piece of a repetitive secret
        // would be compared again from each of its bytes, in quadratic time.
        let (width, count) = (spelling.format.width(), spelling.symbols.count());
        let copy = bytes
            .get(at.checked_sub(index * width)?..)?
            .get(..count * width)?;
        for probe in (0..count).rev().step_by(count.div_ceil(PROBES)) {
            spelling.match_start(&copy[probe * width..], probe)?;
        }
    }
    Hit::grow(spelling, bytes, at, index, |_, _| true)
        .filter(|copy| copy.is_whole() && copy.is_informative(bytes))
}

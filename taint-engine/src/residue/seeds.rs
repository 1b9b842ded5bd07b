//! Lookup tables that say where, among tainted bytes, a piece of the secret may start.
//!
//! Pieces are found by seed and extend: a cheap lookup proposes that a certain symbol lies at a
//! certain offset, and `scan` extends that match in both directions. There are two kinds of seed:
//!
//! - By tag. A byte `q` with the tag of position 1 is a seed if the secret has `q` there. This
//!   finds even a lone character, but needs a secret short enough that each position has its own
//!   tag.
//! - By content. A few consecutive symbols occur in the secret (see `ngrams`), whatever their tags.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::Area;
use super::grams::Grams;
use super::layout::Layout;
use super::quota::{MAX_READABLE_BYTES, Quota};
use super::reading::{Origin, Reading};
use super::spelling::Spelling;
use crate::PAGE;
use crate::tag::{self, CODE_COUNT, Meaning};

/// This many bytes are tested to decide which spellings are worth an n-gram lookup.
const LOOKAHEAD: usize = 4;
/// The scan starts this far before a stretch, as a big-endian symbol can begin with untainted
/// zeros.
const CLEAN_LEAD: usize = 3;
/// In a repetitive secret, one n-gram occurs at many positions. At most this many are checked
/// against the tag.
const CANDIDATES_SEEN: usize = 4096;
/// At most this many that agree with the tag, and as many that do not, are extended.
const CANDIDATES_GROWN: usize = 8;
/// A run of one byte value with one tag becomes a single hit if it is at least this long.
const FILL_BYTES: usize = 64;
/// This many bytes at the end of such a run are scanned normally, as they may start another piece.
const FILL_MARGIN: usize = 8;

/// The byte at `offset` in symbol `index` of a spelling.
#[derive(Clone, Copy)]
struct Part {
    spelling: usize,
    index: usize,
    offset: usize,
}

pub struct Seeds {
    /// For each pair of a tag and a byte value, the symbol bytes that it could be. The lists are
    /// empty if the secret is so long that positions share tags.
    parts: Vec<Vec<Part>>,
    /// Whether each of those lists has entries. This compact copy is what the inner loop reads.
    has_parts: Vec<bool>,
    /// The n-gram index of each spelling. The keyboard spellings have none.
    grams: Vec<Option<Arc<Grams>>>,
    /// For each offset and byte value, a bitmap of the spellings in which an n-gram can have that
    /// value at that offset.
    gram_bytes: Box<[[u32; 256]; LOOKAHEAD]>,
}

/// Returns the index of a tag and a byte value in the tables of [`Seeds`].
fn slot(tag: u8, byte: u8) -> usize {
    usize::from(tag) << 8 | usize::from(byte)
}

impl Seeds {
    pub fn new(spellings: &[Spelling], secret_length: usize) -> Self {
        let mut seeds = Self {
            parts: vec![Vec::new(); 1 << 16],
            has_parts: vec![false; 1 << 16],
            grams: Vec::new(),
            gram_bytes: Box::new([[0; 256]; LOOKAHEAD]),
        };
        for (number, spelling) in spellings.iter().enumerate() {
            if secret_length <= CODE_COUNT {
                seeds.add_parts(number, spelling);
            }
            let grams = (!spelling.layout.is_key()).then(|| {
                seeds.add_gram_bytes(number, spelling);
                let same_symbols =
                    |other: &Spelling| Arc::ptr_eq(&other.symbols, &spelling.symbols);
                let shared = spellings[..number]
                    .iter()
                    .position(same_symbols)
                    .and_then(|other| seeds.grams[other].clone());
                shared.unwrap_or_else(|| Arc::new(Grams::new(&spelling.symbols, secret_length)))
            });
            seeds.grams.push(grams);
        }
        seeds
    }

    fn add_parts(&mut self, number: usize, spelling: &Spelling) {
        for index in 0..spelling.symbols.count() {
            let Some(value) = spelling.symbols.exact(index) else {
                continue;
            };
            let tag = tag::of_positions(spelling.positions(index));
            for encoding in spelling.layout.encodings(value) {
                for (offset, &byte) in encoding.iter().enumerate() {
                    if byte != 0 || encoding.len() == 1 {
                        self.parts[slot(tag, byte)].push(Part {
                            spelling: number,
                            index,
                            offset,
                        });
                        self.has_parts[slot(tag, byte)] = true;
                    }
                }
            }
        }
    }

    fn add_gram_bytes(&mut self, number: usize, spelling: &Spelling) {
        let (layout, symbols) = (spelling.layout, &spelling.symbols);
        let mut values = BTreeSet::new();
        values.extend((0..symbols.count()).filter_map(|index| symbols.exact(index)));
        let encodings: Vec<_> = values
            .into_iter()
            .flat_map(|value| layout.encodings(value))
            .collect();
        // The n-gram of a very short secret may end within the lookahead, so any byte may follow.
        let tiny = symbols.count() < LOOKAHEAD + 2;
        for (offset, allowed) in self.gram_bytes.iter_mut().enumerate() {
            let in_symbol = offset % layout.width();
            let mut allow = |byte: &u8| allowed[usize::from(*byte)] |= 1 << number;
            if (tiny && offset > 0) || (layout == Layout::Cell && in_symbol == 1) {
                (0..=u8::MAX).for_each(|byte| allow(&byte));
            } else if layout == Layout::Url {
                encodings.iter().flatten().for_each(allow);
            } else {
                encodings
                    .iter()
                    .map(|encoding| &encoding[in_symbol])
                    .for_each(allow);
            }
        }
    }

    /// Returns the hits in `stretches`. They may overlap, and some may be coincidences.
    pub fn readings<'a>(
        &self,
        spellings: &'a [Spelling],
        area: &Area,
        stretches: &[Range<usize>],
    ) -> Vec<Reading<'a>> {
        let mut scan = Scan {
            seeds: self,
            spellings,
            area,
            readings: Vec::new(),
            quota: Quota::default(),
            read_by_tag: vec![0; spellings.len()],
            read_by_gram: vec![0; spellings.len()],
        };
        let mut at = 0;
        for stretch in stretches {
            at = at.max(stretch.start.saturating_sub(CLEAN_LEAD));
            while at < stretch.end && !scan.quota.is_spent() {
                if self.has_parts[slot(area.tags[at], area.bytes[at])] {
                    scan.follow_tag(at);
                }
                let mut plausible = self.plausible_spellings(&area.bytes[at..]);
                while plausible != 0 {
                    scan.follow_gram(at, plausible.trailing_zeros() as usize);
                    plausible &= plausible - 1;
                }
                at += if at.is_multiple_of(FILL_BYTES) {
                    scan.read_fill(at)
                } else {
                    1
                };
            }
        }
        scan.readings
    }

    /// Returns a bitmap of the spellings in which `bytes` could start an n-gram.
    fn plausible_spellings(&self, bytes: &[u8]) -> u32 {
        let allowed = self.gram_bytes.iter().zip(bytes);
        allowed.fold(u32::MAX, |all, (allowed, &byte)| {
            all & allowed[usize::from(byte)]
        })
    }
}

/// The state of one pass over an area.
struct Scan<'a, 's> {
    seeds: &'s Seeds,
    spellings: &'a [Spelling],
    area: &'s Area<'s>,
    readings: Vec<Reading<'a>>,
    quota: Quota,
    /// For each spelling, the offset where its last hit from each kind of seed ended. A seed before
    /// that offset would find the same hit again.
    read_by_tag: Vec<usize>,
    read_by_gram: Vec<usize>,
}

impl<'a> Scan<'a, '_> {
    /// Extends each seed that the tag and value of the byte at `at` give.
    fn follow_tag(&mut self, at: usize) {
        let area = self.area;
        for part in &self.seeds.parts[slot(area.tags[at], area.bytes[at])] {
            let spelling = &self.spellings[part.spelling];
            if at < self.read_by_tag[part.spelling]
                || at < part.offset
                || !spelling.occurs_in(area.place)
            {
                continue;
            }
            let admits = |span: Range<usize>, index| {
                // A scancode followed by an untainted zero looks like a keycode. A real keycode is
                // loaded from a table, so both of its bytes are tainted.
                if spelling.layout == Layout::Keycode && area.tags[span.clone()].contains(&0) {
                    return false;
                }
                match tag::meaning(area.tag_of(span)) {
                    Meaning::Clean => false,
                    Meaning::Position(position) => spelling.positions(index).contains(&position),
                    Meaning::Mixed => true,
                }
            };
            if let Some(reading) =
                Reading::grow(spelling, area.bytes, at - part.offset, part.index, admits)
                && self.keep(&reading)
            {
                self.read_by_tag[part.spelling] = reading.span.end;
            }
        }
    }

    /// Looks up the n-gram at `at` in spelling `number`, and keeps its longest extension.
    fn follow_gram(&mut self, at: usize, number: usize) {
        let (area, spelling) = (self.area, &self.spellings[number]);
        if at < self.read_by_gram[number] || !spelling.occurs_in(area.place) {
            return;
        }
        let Some(grams) = &self.seeds.grams[number] else {
            return;
        };
        let candidates = grams.candidates(spelling.layout, &area.bytes[at..]);
        if candidates.clone().next().is_none() {
            return;
        }
        let tag = area.tag_of(at..at + spelling.layout.width());
        let agrees = |&index: &usize| tag::of_positions(spelling.positions(index)) == tag;
        let agreeing = candidates
            .clone()
            .take(CANDIDATES_SEEN)
            .filter(agrees)
            .take(CANDIDATES_GROWN);
        let longest = agreeing
            .chain(
                candidates
                    .take(CANDIDATES_GROWN)
                    .filter(|index| !agrees(index)),
            )
            .filter_map(|index| {
                let trusts_tags = agrees(&index);
                Reading::grow(spelling, area.bytes, at, index, |span, index| {
                    // The next physical page holds unrelated data, which may continue the match by
                    // chance. If the seed's tag was right, stop at a page boundary where the tag
                    // names another position.
                    let edge = if span.start > at {
                        span.start
                    } else {
                        span.end
                    };
                    let enters_page =
                        span.start != at && area.address_of(edge).is_multiple_of(PAGE as u64);
                    let tag = area.tag_of(span);
                    let is_elsewhere = || {
                        tag::is_single(tag)
                            && tag & tag::of_positions(spelling.positions(index)) != tag
                    };
                    tag != 0 && !(trusts_tags && enters_page && is_elsewhere())
                })
            })
            .reduce(|best, other| {
                if other.bits() > best.bits() {
                    other
                } else {
                    best
                }
            });
        if let Some(reading) = longest {
            self.keep(&reading);
            self.read_by_gram[number] = reading.span.end;
        }
    }

    /// Records `hit` if it is informative, and returns whether it was.
    fn keep(&mut self, reading: &Reading<'a>) -> bool {
        let telling = reading.is_telling(self.area.bytes);
        if telling {
            self.push(reading.clone());
        }
        telling
    }

    fn push(&mut self, reading: Reading<'a>) {
        self.quota.count(&reading.span);
        self.readings.push(reading);
    }

    /// Records a long run of one byte, as `memset` leaves, as one hit instead of millions. Returns
    /// how many bytes the scan should advance.
    fn read_fill(&mut self, at: usize) -> usize {
        let (byte, tag) = (self.area.bytes[at], self.area.tags[at]);
        if tag == 0 || self.read_by_gram.iter().any(|&end| end > at + FILL_BYTES) {
            return 1;
        }
        let rest = self.area.bytes[at..].iter().zip(&self.area.tags[at..]);
        let rest = rest.take(MAX_READABLE_BYTES + FILL_BYTES);
        let run = rest.take_while(|&pair| pair == (&byte, &tag)).count();
        if run < FILL_BYTES {
            return 1;
        }
        let length = run - FILL_MARGIN;
        for part in &self.seeds.parts[slot(tag, byte)] {
            let spelling = &self.spellings[part.spelling];
            if matches!(spelling.layout, Layout::Byte | Layout::Scancode) {
                let (span, indices) = (at..at + length, part.index..part.index + 1);
                self.push(Reading {
                    spelling,
                    span,
                    indices,
                    origin: Origin::Fill,
                });
            }
        }
        length
    }
}

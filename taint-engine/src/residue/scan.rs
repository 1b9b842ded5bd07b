//! Walks over the tainted bytes of an area, and extends each seed into a hit.
//!
//! For the secret `Zq7vK2xW` and the tainted bytes `..7vK2x..`, a seed proposes that `7` is symbol
//! 2 of the plain spelling. The scan compares outwards from there, and records one hit of five
//! symbols. Later seeds inside that hit are skipped.

use std::ops::Range;

use super::Area;
use super::format::SymbolFormat;
use super::hit::{Hit, HitKind};
use super::quota::{MAX_READABLE_BYTES, Quota};
use super::seeds::{Seeds, SymbolByte};
use super::spelling::Spelling;
use crate::PAGE;
use crate::tag::{self, CODE_COUNT, Meaning};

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

/// Returns the hits in `stretches`. They may overlap, and some may be coincidences.
pub fn hits<'a>(
    seeds: &Seeds,
    spellings: &'a [Spelling],
    area: &Area,
    stretches: &[Range<usize>],
) -> Vec<Hit<'a>> {
    let mut scan = Scan {
        seeds,
        spellings,
        area,
        hits: Vec::new(),
        found_seeds: Vec::new(),
        quota: Quota::default(),
        tag_hit_ends: vec![0; spellings.len()],
        ngram_hit_ends: vec![0; spellings.len()],
    };
    let mut at = 0;
    for stretch in stretches {
        at = at.max(stretch.start.saturating_sub(CLEAN_LEAD));
        while at < stretch.end && !scan.quota.is_spent() {
            // In a cipher's output, few offsets have a seed. A run of one byte needs `skip_fill`.
            if at % FILL_BYTES != 0 {
                let end = at.next_multiple_of(FILL_BYTES).min(stretch.end);
                at = seeds.next_plausible(area, at..end);
                if at == end {
                    continue;
                }
            }
            if seeds.may_have(area.tags[at], area.bytes[at]) {
                scan.follow_tag(at);
            }
            let mut plausible = seeds.plausible_spellings(&area.bytes[at..]);
            while plausible != 0 {
                scan.follow_ngram(at, plausible.trailing_zeros() as usize);
                plausible &= plausible - 1;
            }
            at += if at.is_multiple_of(FILL_BYTES) {
                scan.skip_fill(at)
            } else {
                1
            };
        }
    }
    scan.hits
}

/// The state of one pass over an area.
struct Scan<'a, 's> {
    seeds: &'s Seeds,
    spellings: &'a [Spelling],
    area: &'s Area<'s>,
    hits: Vec<Hit<'a>>,
    /// The seeds of the byte that is being looked at.
    found_seeds: Vec<SymbolByte>,
    quota: Quota,
    /// For each spelling, the offset where its last hit from each kind of seed ended. A seed before
    /// that offset would find the same hit again.
    tag_hit_ends: Vec<usize>,
    ngram_hit_ends: Vec<usize>,
}

impl<'a> Scan<'a, '_> {
    /// Extends each seed that the tag and value of the byte at `at` give.
    fn follow_tag(&mut self, at: usize) {
        let area = self.area;
        let ends = self.tag_hit_ends.iter().rev();
        let wanted = ends.fold(0, |bitmap, &end| bitmap << 1 | u32::from(end <= at));
        (self.seeds).by_tag(self.spellings, area, (at, wanted), &mut self.found_seeds);
        for number in 0..self.found_seeds.len() {
            let seed = self.found_seeds[number];
            let spelling = &self.spellings[seed.spelling];
            if at < self.tag_hit_ends[seed.spelling]
                || at < seed.offset
                || !spelling.occurs_in(area.place)
            {
                continue;
            }
            let admits = |span: Range<usize>, index| {
                // A scancode followed by an untainted zero looks like a keycode. A real keycode is
                // loaded from a table, so both of its bytes are tainted.
                if spelling.format == SymbolFormat::Keycode && area.tags[span.clone()].contains(&0)
                {
                    return false;
                }
                // Three bytes of the secret may happen to look like the escape of another.
                let tags = &area.tags[span.clone()];
                if spelling.format == SymbolFormat::Url
                    && tags.iter().all(|&tag| tag::is_single(tag))
                    && !tag::is_single(tag::union(tags))
                {
                    return false;
                }
                match tag::meaning(area.tag_of(span.clone())) {
                    Meaning::Clean => false,
                    Meaning::Position(code) => spelling.positions(index).any(|position| {
                        position % CODE_COUNT == code
                            && area.comes_from(span.clone(), position) != Some(false)
                    }),
                    Meaning::Mixed => true,
                }
            };
            // A long hit that is not kept would otherwise be grown again from each of its bytes.
            if let Some(hit) = Hit::grow(spelling, area.bytes, at - seed.offset, seed.index, admits)
                && (self.keep(&hit) || hit.span.len() > CODE_COUNT)
            {
                self.tag_hit_ends[seed.spelling] = hit.span.end;
            }
        }
    }

    /// Looks up the n-gram at `at` in spelling `number`, and keeps its longest extension.
    fn follow_ngram(&mut self, at: usize, number: usize) {
        let (area, spelling) = (self.area, &self.spellings[number]);
        if at < self.ngram_hit_ends[number] || !spelling.occurs_in(area.place) {
            return;
        }
        let Some(ngrams) = self.seeds.ngrams(number) else {
            return;
        };
        let candidates = ngrams.candidates(spelling.format, &area.bytes[at..]);
        if candidates.clone().next().is_none() {
            return;
        }
        let tag = area.tag_of(at..at + spelling.format.width());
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
                Hit::grow(spelling, area.bytes, at, index, |span, index| {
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
                    let tag = area.tag_of(span.clone());
                    let is_elsewhere = || {
                        let positions = spelling.positions(index);
                        tag::is_single(tag)
                            && (tag & tag::of_positions(positions.clone()) != tag
                                || area.comes_from(span, positions.start) == Some(false))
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
        if let Some(hit) = longest {
            if !self.is_misplaced(&hit) {
                self.keep(&hit);
            }
            self.ngram_hit_ends[number] = hit.span.end;
        }
    }

    /// Returns true if each byte of a plain `hit` is a copy of the byte at its own offset in a long
    /// secret, but the hit puts some of them elsewhere. The seeds by tag find those bytes.
    fn is_misplaced(&self, hit: &Hit) -> bool {
        let (area, secret) = (self.area, &hit.spelling.symbols);
        let own = |at: usize| {
            let position = area.offset_in_secret(at).exact()?;
            (position < secret.count() && secret.get(position).0 == area.bytes[at].into())
                .then_some(position)
        };
        let positions = || hit.span.clone().map(own);
        hit.spelling.format == SymbolFormat::Byte
            && positions().all(|it| it.is_some())
            && !positions().flatten().eq(hit.indices.clone())
    }

    /// Records `hit` if it is informative, and returns whether it was.
    fn keep(&mut self, hit: &Hit<'a>) -> bool {
        let is_informative = hit.is_informative(self.area.bytes);
        if is_informative {
            self.push(hit.clone());
        }
        is_informative
    }

    fn push(&mut self, hit: Hit<'a>) {
        self.quota.count(&hit.span);
        self.hits.push(hit);
    }

    /// Records a long run of one byte, as `memset` leaves, as one hit instead of millions. Returns
    /// how many bytes the scan should advance.
    fn skip_fill(&mut self, at: usize) -> usize {
        let (byte, tag) = (self.area.bytes[at], self.area.tags[at]);
        if tag == 0 || self.ngram_hit_ends.iter().any(|&end| end > at + FILL_BYTES) {
            return 1;
        }
        let rest = self.area.bytes[at..].iter().zip(&self.area.tags[at..]);
        let rest = rest.take(MAX_READABLE_BYTES + FILL_BYTES);
        let run = rest.take_while(|&pair| pair == (&byte, &tag)).count();
        if run < FILL_BYTES {
            return 1;
        }
        let length = run - FILL_MARGIN;
        (self.seeds).by_tag(
            self.spellings,
            self.area,
            (at, u32::MAX),
            &mut self.found_seeds,
        );
        for seed in self.found_seeds.clone() {
            let spelling = &self.spellings[seed.spelling];
            if matches!(spelling.format, SymbolFormat::Byte | SymbolFormat::Scancode) {
                let (span, indices) = (at..at + length, seed.index..seed.index + 1);
                self.push(Hit {
                    spelling,
                    span,
                    indices,
                    kind: HitKind::Fill,
                });
            }
        }
        length
    }
}

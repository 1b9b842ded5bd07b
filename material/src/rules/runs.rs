//! Finds runs of a pattern's bytes: as they are, in another case, or under a constant XOR or sum.
//!
//! XOR with a constant does not change the XOR of two neighbouring bytes, and adding a constant does
//! not change their difference. So the index has those of each 8 bytes of each pattern, and one
//! lookup finds a piece whatever the constant is.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Search, word_at};
use crate::evidence::needed_bits;
use crate::hit::{Hit, Layout, Map};
use crate::index::{Index, Place};
use crate::pattern::{Arrangement, Pattern};
use crate::value::Value;

const WINDOW: usize = 8;
/// A longer pattern has only some of its windows in the index, so its pieces must be longer.
const MAX_WINDOWS: usize = 1 << 16;

pub struct Runs {
    patterns: Vec<Pattern>,
    by_xor: Index,
    by_difference: Index,
}

/// For each pattern and its distance from the memory, where the last run that was measured ends.
type Measured = FxHashMap<(u32, usize), usize>;

/// Leaves out bit 5 of each byte, which is the one that a change of case flips.
#[inline]
fn neighbours_xor(word: u64) -> u64 {
    (word ^ word >> 8) & 0x00df_dfdf_dfdf_dfdf
}

/// Subtracts each byte from the next, with no borrow between bytes.
#[inline]
fn neighbours_difference(word: u64) -> u64 {
    const HIGH: u64 = 0x8080_8080_8080_8080;
    let next = word >> 8;
    (((next | HIGH) - (word & !HIGH)) ^ ((next ^ !word) & HIGH)) & u64::MAX >> 8
}

impl Runs {
    pub fn new(patterns: Vec<Pattern>, values: &[Value]) -> Self {
        let (mut by_xor, mut by_difference) = (Vec::new(), Vec::new());
        for (item, pattern) in (0..).zip(&patterns) {
            // Programs handle an expansion in whole words.
            let is_expansion = values[pattern.value].is_expansion();
            let step = match is_expansion {
                true => 4,
                false => pattern.bytes.len().div_ceil(MAX_WINDOWS).max(1),
            };
            for at in (0..(pattern.bytes.len() + 1).saturating_sub(WINDOW)).step_by(step) {
                let (word, offset) = (word_at(&pattern.bytes, at), at as u32);
                // A run of one byte would be looked up at every offset of every wiped buffer.
                if neighbours_xor(word) == 0 {
                    continue;
                }
                by_xor.push((neighbours_xor(word), Place { item, offset }));
                if !is_expansion && pattern.arrangement == Arrangement::AsIs {
                    by_difference.push((neighbours_difference(word), Place { item, offset }));
                }
            }
        }
        Self {
            patterns,
            by_xor: Index::new(by_xor),
            by_difference: Index::new(by_difference),
        }
    }

    /// Tries every offset of `range`.
    pub fn find_in_tainted(&self, range: Range<usize>, search: &mut Search) {
        let (mut measured, bytes) = (Measured::default(), search.bytes);
        for (at, window) in (range.start..).zip(bytes[range].windows(WINDOW)) {
            let word = word_at(window, 0);
            if self.by_xor.may_have(neighbours_xor(word)) {
                self.follow(
                    &self.by_xor,
                    neighbours_xor(word),
                    at,
                    &mut measured,
                    search,
                );
            }
            let difference = neighbours_difference(word);
            if self.by_difference.may_have(difference) {
                self.follow(&self.by_difference, difference, at, &mut measured, search);
            }
        }
    }

    /// Tries only whole words, which is quick enough for all of memory. Any 15 bytes contain one.
    pub fn find_in_clean(&self, range: Range<usize>, search: &mut Search) {
        let mut measured = Measured::default();
        for at in search.aligned(&range, WINDOW) {
            let key = neighbours_xor(word_at(search.bytes, at));
            if self.by_xor.may_have(key) {
                self.follow(&self.by_xor, key, at, &mut measured, search);
            }
        }
    }

    /// Measures the run at each place that has `key`.
    #[cold]
    fn follow(
        &self,
        index: &Index,
        key: u64,
        at: usize,
        measured: &mut Measured,
        search: &mut Search,
    ) {
        for Place { item, offset } in index.places(key) {
            let (pattern, offset) = (&self.patterns[item as usize], offset as usize);
            let diagonal = (item, at.wrapping_sub(offset));
            if measured
                .get(&diagonal)
                .is_some_and(|&end| at + WINDOW <= end)
                || search.is_full()
            {
                continue;
            }
            let Some((map, span)) = longest_run(pattern, offset, search.bytes, at) else {
                continue;
            };
            // A pad that was made from a hash is that hash under a constant XOR, and a hash passes.
            if map != Map::None && search.values[pattern.value].is_expansion() {
                continue;
            }
            if measured.len() == MAX_WINDOWS {
                measured.clear();
            }
            measured.insert(diagonal, span.end);

            let first = offset - (at - span.start);
            let sources = pattern.sources(first..first + span.len());
            let weights = &search.values[pattern.value].weights;
            let bits: u32 = sources.iter().map(|it| weights.bits(it.clone())).sum();
            let needed =
                needed_bits(self.by_xor.len() + self.by_difference.len()) + map.cost_bits();
            // Hex is still hex in upper case.
            let map = match (pattern.arrangement, map) {
                (Arrangement::Hex | Arrangement::SeparatedHex(_), Map::Case) => Map::None,
                _ => map,
            };
            let hit = Hit {
                span,
                value: pattern.value,
                layout: Layout::Bytes(pattern.arrangement, map),
                sources,
            };
            search.offer(hit, i64::from(bits) - i64::from(needed));
        }
    }
}

/// Gives the map under which most of the pattern matches around `at`, and where it does.
fn longest_run(
    pattern: &Pattern,
    offset: usize,
    bytes: &[u8],
    at: usize,
) -> Option<(Map, Range<usize>)> {
    let run = |map: Map| {
        let fits = |&(&from, &to): &(&u8, &u8)| map.fits(from, to);
        let after = pattern.bytes[offset..].iter().zip(&bytes[at..]);
        let before = (pattern.bytes[..offset].iter().rev()).zip(bytes[..at].iter().rev());
        let after = after.take_while(fits).count();
        (after >= WINDOW).then(|| (map, at - before.take_while(fits).count()..at + after))
    };
    let runs = Map::candidates(pattern.bytes[offset], bytes[at]).filter_map(run);
    // A map that explains only one byte more may have matched that byte by chance.
    runs.reduce(|best, next| match next.1.len() > best.1.len() + 1 {
        true => next,
        false => best,
    })
}

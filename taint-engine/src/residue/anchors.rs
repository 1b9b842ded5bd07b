//! Finds, in one fast pass, the offsets at which a whole copy of the secret may lie.
//!
//! Comparing every spelling at every offset of gigabytes of RAM would be too slow. Instead the scan
//! reads one 4-byte word every `stride` bytes (usually 4) and looks it up in a table. The table has
//! the words at `stride` consecutive offsets of each spelling, called its *anchors*, so the scan
//! lands on one of them however the copy is aligned. For `Zq7vK2xW` in plain bytes the anchors are
//! `Zq7v`, `q7vK`, `7vK2` and `vK2x`. The caller then verifies the whole copy. To find pieces too,
//! the table has such a group of anchors within every piece that counts.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::Pages;
use super::format::SymbolFormat;
use super::pieces::Pieces;
use super::spelling::Spelling;
use crate::PAGE;
use crate::tag::union;

const WORD_BYTES: usize = size_of::<u32>();
/// The scan skips zeroed memory in spans of this size, which is a multiple of every stride.
const SPAN_BYTES: usize = 252;
/// The filter has 2^18 entries, which stay in the processor's second-level cache.
const FILTER_BITS: u32 = 18;

/// The position of a word that starts `offset` bytes into symbol `index` of a spelling.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Anchor {
    pub spelling: usize,
    pub index: usize,
    pub offset: usize,
}

pub struct Anchors {
    stride: usize,
    by_word: BTreeMap<u32, BTreeSet<Anchor>>,
    /// A hash filter over the keys of `by_word`, which rejects most words without a map lookup.
    filter: Box<[bool; 1 << FILTER_BITS]>,
    /// For each bank of RAM by its address, the version in which each page last had no anchor.
    barren: Mutex<BTreeMap<u64, Vec<u32>>>,
}

impl Anchors {
    /// Builds the table for the spellings at the indices `numbers`. Each of those spellings must be
    /// longer than a word.
    pub fn new(spellings: &[Spelling], numbers: &[usize], pieces: Option<&Pieces>) -> Self {
        let room = numbers
            .iter()
            .map(|&number| spellings[number].exact_bytes() + 1 - WORD_BYTES);
        let room_in_pieces = pieces.map(|pieces| pieces.shortest() + 1 - WORD_BYTES);
        let stride = room.chain(room_in_pieces).fold(WORD_BYTES, usize::min);
        let mut anchors = Self {
            stride,
            by_word: BTreeMap::new(),
            filter: Box::new([false; _]),
            barren: Mutex::default(),
        };
        for &number in numbers {
            let spelling = &spellings[number];
            let window_bytes = stride + WORD_BYTES - 1;
            let count = window_bytes.div_ceil(spelling.format.width()).max(2);
            let whole = spelling.symbols.exact_indices();
            anchors.add(anchors.group(number, spelling, most_varied(spelling, whole, count)));

            // The cores come last first, so a window that is early in one also serves the next few.
            let mut window = 0..0;
            for core in pieces.into_iter().flat_map(Pieces::cores) {
                let indices = at_least(count, spelling.indices_of(core), spelling);
                if window.start < indices.start || indices.end < window.end || window.is_empty() {
                    let best = most_varied(spelling, indices, count);
                    let group = anchors.group(number, spelling, best.clone());
                    // A word of zeros matches most of memory, and would make the scan 30 times
                    // slower. A core that is so sparse is found only as a part of a longer piece.
                    // One of many values has no other anchors, so its own are always added.
                    let is_needed = pieces.is_some_and(|it| !it.is_of_one_value());
                    if is_needed || group.iter().all(|&(word, _)| word != 0) {
                        anchors.add(group);
                        window = best;
                    }
                }
            }
        }
        anchors
    }

    fn add(&mut self, group: Vec<(u32, Anchor)>) {
        for (word, anchor) in group {
            self.filter[filter_slot(word)] = true;
            self.by_word.entry(word).or_default().insert(anchor);
        }
    }

    /// Returns the anchors that lie in the symbols `indices`, each with its word.
    fn group(
        &self,
        number: usize,
        spelling: &Spelling,
        indices: Range<usize>,
    ) -> Vec<(u32, Anchor)> {
        let (width, mut group) = (spelling.format.width(), Vec::new());
        for index in indices.clone().take(self.stride.div_ceil(width)) {
            for encoding in encodings(spelling, index) {
                for offset in 0..encoding.len() {
                    // These words lie in the zeros in the middle of a fixnum. The four remaining
                    // offsets are consecutive, so they already cover every alignment.
                    if spelling.format == SymbolFormat::Fixnum && (1..=WORD_BYTES).contains(&offset)
                    {
                        continue;
                    }
                    let anchor = Anchor {
                        spelling: number,
                        index,
                        offset,
                    };
                    let words = words(spelling, &encoding[offset..], index + 1..indices.end);
                    group.extend(words.into_iter().map(|word| (word, anchor)));
                }
            }
        }
        group
    }

    /// Calls `visit` with each anchor found in `bytes` and the offset at which its symbol starts.
    /// `pages` comes with the address of the bytes.
    pub fn scan(
        &self,
        bytes: &[u8],
        pages: Option<(Pages, u64)>,
        mut visit: impl FnMut(Anchor, usize),
    ) {
        if self.by_word.is_empty() {
            return;
        }
        // Pages can be scanned one by one only if no word that is read lies in two of them.
        let is_aligned =
            |address: u64| self.stride == WORD_BYTES && address.is_multiple_of(WORD_BYTES as u64);
        let Some((pages, address)) = pages.filter(|it| is_aligned(it.1) && !self.seeks_zero())
        else {
            self.scan_part(bytes, 0, &mut visit);
            return;
        };
        let mut barren = self.barren.lock().unwrap_or_else(PoisonError::into_inner);
        let barren = barren
            .entry(pages.address)
            .or_insert_with(|| vec![0; pages.versions.len()]);
        for (part, page) in pages.cut(address, bytes.len()) {
            let version = pages.versions[page];
            if barren[page] != version
                && !self.scan_part(&bytes[..part.end], part.start, &mut visit)
                && part.len() == PAGE
            {
                barren[page] = version;
            }
        }
    }

    /// Tells whether there was any anchor.
    fn scan_part(
        &self,
        bytes: &[u8],
        mut from: usize,
        visit: &mut impl FnMut(Anchor, usize),
    ) -> bool {
        let mut has_any = false;
        while let Some((at, word)) = self.next_plausible(bytes, from) {
            for &anchor in self.by_word.get(&word).into_iter().flatten() {
                has_any = true;
                if let Some(start) = at.checked_sub(anchor.offset) {
                    visit(anchor, start);
                }
            }
            from = at + self.stride;
        }
        has_any
    }

    fn seeks_zero(&self) -> bool {
        (self.by_word.first_key_value()).is_some_and(|(&word, _)| word == 0)
    }

    /// Returns the offset and value of the next word, from `at` on, that passes the filter.
    fn next_plausible(&self, bytes: &[u8], mut at: usize) -> Option<(usize, u32)> {
        // Much of RAM is zero, so a hash collision must not let the zero word through the filter.
        let seeks_zero = self.seeks_zero();
        loop {
            let end = at + SPAN_BYTES;
            let span = bytes
                .get(at..)
                .and_then(<[u8]>::first_chunk::<{ SPAN_BYTES + WORD_BYTES }>);
            if !seeks_zero && span.is_some_and(|it| union(it) == 0 || self.rejects_all(it)) {
                at = end;
            }
            while at < end {
                let word = u32::from_le_bytes(*bytes.get(at..at + WORD_BYTES)?.first_chunk()?);
                if self.filter[filter_slot(word)] && (word != 0 || seeks_zero) {
                    return Some((at, word));
                }
                at += self.stride;
            }
        }
    }

    /// Tests a whole span without a branch, which is much faster. It serves only the usual stride.
    fn rejects_all(&self, span: &[u8; SPAN_BYTES + WORD_BYTES]) -> bool {
        let slots = (span.as_chunks().0.iter()).map(|&word| filter_slot(u32::from_le_bytes(word)));
        self.stride == WORD_BYTES && !slots.fold(false, |any, slot| any | self.filter[slot])
    }
}

fn filter_slot(word: u32) -> usize {
    (word.wrapping_mul(0x9e37_79b1) >> (u32::BITS - FILTER_BITS)) as usize
}

fn encodings(spelling: &Spelling, index: usize) -> Vec<Vec<u8>> {
    spelling.format.encodings(spelling.symbols.get(index).0)
}

/// Returns every word that starts with `prefix` and continues with the symbols `rest`.
fn words(spelling: &Spelling, prefix: &[u8], mut rest: Range<usize>) -> Vec<u32> {
    if let Some(&word) = prefix.first_chunk() {
        return vec![u32::from_le_bytes(word)];
    }
    let next = rest
        .next()
        .map(|index| encodings(spelling, index))
        .unwrap_or_default();
    next.iter()
        .flat_map(|next| words(spelling, &[prefix, next].concat(), rest.clone()))
        .collect()
}

/// Returns the exact symbols among `indices`, with enough neighbours to make `count`. They are too
/// few only where a few code units spell many bytes.
fn at_least(count: usize, indices: Range<usize>, spelling: &Spelling) -> Range<usize> {
    let exact = spelling.symbols.exact_indices();
    let start = indices.start.clamp(exact.start, exact.end - count);
    start..indices.end.clamp(start + count, exact.end)
}

/// Picks, `among` some exact symbols, the `count` consecutive ones with the most distinct non-zero
/// values. Anchors made of padding or of one repeated byte would match all over memory.
fn most_varied(spelling: &Spelling, among: Range<usize>, count: usize) -> Range<usize> {
    let value = |index| spelling.symbols.get(index).0;
    let (mut best, mut best_variety) = (among.start, 0);
    for start in among.start..=among.end - count {
        let is_new = |&index: &usize| {
            value(index) != 0 && (start..index).all(|earlier| value(earlier) != value(index))
        };
        let variety = (start..start + count).filter(is_new).count();
        if variety > best_variety {
            (best, best_variety) = (start, variety);
        }
        if variety == count {
            break;
        }
    }
    best..best + count
}

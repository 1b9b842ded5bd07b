//! Lookup tables that say where, among tainted bytes, a piece of the secret may start.
//!
//! Pieces are found by seed and extend: a cheap lookup proposes that a certain symbol lies at a
//! certain offset, and `scan` extends that match in both directions. There are two kinds of seed:
//!
//! - By tag. A byte `q` with the tag of position 1 is a seed if the secret has `q` there. This
//!   finds even a lone character, and for a long secret it needs the byte's offset too (see
//!   `offset_seeds`).
//! - By content. A few consecutive symbols occur in the secret (see `ngrams`), whatever their tags.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::Area;
use super::format::SymbolFormat;
use super::ngrams::Ngrams;
use super::offset_seeds::OffsetSeeds;
use super::spelling::Spelling;
use crate::{offset, tag};

/// This many bytes are tested to decide which spellings are worth an n-gram lookup.
const LOOKAHEAD: usize = 4;

/// The byte at `offset` in symbol `index` of a spelling.
#[derive(Clone, Copy)]
pub struct SymbolByte {
    pub spelling: usize,
    pub index: usize,
    pub offset: usize,
}

pub struct Seeds {
    /// For each pair of a tag and a byte value, the symbol bytes that it could be. The lists are
    /// empty if the secret is so long that positions share tags.
    symbol_bytes: Vec<Vec<SymbolByte>>,
    /// Whether each of those lists has entries. This compact copy is what the inner loop reads.
    has_symbol_bytes: Box<[bool; 1 << 16]>,
    /// This takes the place of those lists if the secret is long.
    by_offset: Option<OffsetSeeds>,
    /// The n-gram index of each spelling. The keyboard spellings have none.
    ngrams: Vec<Option<Arc<Ngrams>>>,
    /// For each offset and byte value, a bitmap of the spellings in which an n-gram can have that
    /// value at that offset.
    ngram_bytes: Box<[[u32; 256]; LOOKAHEAD]>,
}

/// Returns the index of a tag and a byte value in the tables of [`Seeds`].
fn slot(tag: u8, byte: u8) -> usize {
    usize::from(tag) << 8 | usize::from(byte)
}

impl Seeds {
    pub fn new(spellings: &[Spelling], secret_length: usize) -> Self {
        let mut seeds = Self {
            symbol_bytes: vec![Vec::new(); 1 << 16],
            has_symbol_bytes: Box::new([false; _]),
            by_offset: offset::is_needed_for(secret_length).then(|| OffsetSeeds::new(spellings)),
            ngrams: Vec::new(),
            ngram_bytes: Box::new([[0; 256]; LOOKAHEAD]),
        };
        for (number, spelling) in spellings.iter().enumerate() {
            if seeds.by_offset.is_none() {
                seeds.add_symbol_bytes(number, spelling);
            }
            let ngrams = (!spelling.format.is_key()).then(|| {
                seeds.add_ngram_bytes(number, spelling);
                let same_symbols =
                    |other: &Spelling| Arc::ptr_eq(&other.symbols, &spelling.symbols);
                let shared = spellings[..number]
                    .iter()
                    .position(same_symbols)
                    .and_then(|other| seeds.ngrams[other].clone());
                shared.unwrap_or_else(|| Arc::new(Ngrams::new(&spelling.symbols, secret_length)))
            });
            seeds.ngrams.push(ngrams);
        }
        seeds
    }

    fn add_symbol_bytes(&mut self, number: usize, spelling: &Spelling) {
        for index in 0..spelling.symbols.count() {
            let Some(value) = spelling.symbols.exact(index) else {
                continue;
            };
            let tag = tag::of_positions(spelling.positions(index));
            for encoding in spelling.format.encodings(value) {
                for (offset, &byte) in encoding.iter().enumerate() {
                    if byte != 0 || encoding.len() == 1 {
                        self.symbol_bytes[slot(tag, byte)].push(SymbolByte {
                            spelling: number,
                            index,
                            offset,
                        });
                        self.has_symbol_bytes[slot(tag, byte)] = true;
                    }
                }
            }
        }
    }

    fn add_ngram_bytes(&mut self, number: usize, spelling: &Spelling) {
        let (format, symbols) = (spelling.format, &spelling.symbols);
        let mut values = BTreeSet::new();
        values.extend((0..symbols.count()).filter_map(|index| symbols.exact(index)));
        let encodings: Vec<_> = values
            .into_iter()
            .flat_map(|value| format.encodings(value))
            .collect();
        // The n-gram of a very short secret may end within the lookahead, so any byte may follow.
        let tiny = symbols.count() < LOOKAHEAD + 2;
        for (offset, allowed) in self.ngram_bytes.iter_mut().enumerate() {
            let in_symbol = offset % format.width();
            let mut allow = |byte: &u8| allowed[usize::from(*byte)] |= 1 << number;
            if (tiny && offset > 0) || (format == SymbolFormat::VgaCell && in_symbol == 1) {
                (0..=u8::MAX).for_each(|byte| allow(&byte));
            } else if format == SymbolFormat::Url {
                encodings.iter().flatten().for_each(allow);
            } else {
                encodings
                    .iter()
                    .map(|encoding| &encoding[in_symbol])
                    .for_each(allow);
            }
        }
    }

    /// The quick test of whether [`Self::by_tag`] can find anything for a `byte` with this `tag`.
    #[inline]
    pub fn may_have(&self, tag: u8, byte: u8) -> bool {
        match &self.by_offset {
            Some(by_offset) => by_offset.knows(tag),
            None => self.has_symbol_bytes[slot(tag, byte)],
        }
    }

    /// Gives the first offset in `range` that may have a seed of either kind, or else its end.
    pub fn next_plausible(&self, area: &Area, range: Range<usize>) -> usize {
        let windows = area.bytes[range.start..].windows(LOOKAHEAD);
        let barren = (windows.zip(&area.tags[range.clone()])).take_while(|&(window, &tag)| {
            let allowed = |at: usize| self.ngram_bytes[at][usize::from(window[at])];
            let spellings = (0..LOOKAHEAD).fold(u32::MAX, |all, at| all & allowed(at));
            spellings | u32::from(self.may_have(tag, window[0])) == 0
        });
        range.start + barren.count()
    }

    /// Replaces `seeds` by the symbol bytes that the byte at `at` could be. Those of spellings that
    /// are not in the bitmap `wanted` may be left out.
    pub fn by_tag(
        &self,
        spellings: &[Spelling],
        area: &Area,
        (at, wanted): (usize, u32),
        seeds: &mut Vec<SymbolByte>,
    ) {
        seeds.clear();
        let tag = area.tags[at];
        let Some(by_offset) = &self.by_offset else {
            return seeds.extend(&self.symbol_bytes[slot(tag, area.bytes[at])]);
        };
        if let Some(near) = area.offset_in_secret(at).likely() {
            by_offset.find(spellings, (area.bytes, at), (tag, near), wanted, seeds);
        }
    }

    /// Returns true if the bytes in `span` may be plain bytes of a long secret, whose offsets have
    /// been lost.
    pub fn may_be_unplaced(&self, area: &Area, span: Range<usize>) -> bool {
        let Some(by_offset) = &self.by_offset else {
            return false;
        };
        let mut nonzero = span.filter(|&at| area.bytes[at] != 0);
        (nonzero.clone()).all(|at| by_offset.occurs(area.tags[at], area.bytes[at]))
            && nonzero.any(|at| area.offset_in_secret(at).is_lost())
    }

    pub fn ngrams(&self, spelling: usize) -> Option<&Ngrams> {
        self.ngrams[spelling].as_deref()
    }

    /// Returns a bitmap of the spellings in which `bytes` could start an n-gram.
    pub fn plausible_spellings(&self, bytes: &[u8]) -> u32 {
        let allowed = self.ngram_bytes.iter().zip(bytes);
        allowed.fold(u32::MAX, |all, (allowed, &byte)| {
            all & allowed[usize::from(byte)]
        })
    }
}

//! A hit: a range of bytes that spells a piece of the secret.
//!
//! For the secret `Zq7vK2xW`, the bytes `7137` are a hit in the `hex` spelling. It covers symbols
//! 2..6 of that spelling, and reveals positions 1..3 of the secret (`q7`).

use std::ops::Range;

use super::Area;
use super::format::SymbolFormat;
use super::spelling::Spelling;
use crate::{offset, tag};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HitKind {
    /// Consecutive symbols of the secret, all of them tainted.
    Taint,
    /// One tainted symbol repeated many times, as `memset` leaves it.
    Fill,
    /// A whole copy in which some symbols have no taint.
    PartlyTaintedCopy,
    /// A whole copy with no taint at all, which means that tracking missed a flow.
    UntaintedCopy,
}

/// How well the tags confirm a hit, judged by its best symbol. The variants go from weak to strong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Support {
    /// No symbol has the tag that it would be expected to have.
    ContentAlone,
    /// A symbol has the expected tag, but may come from another part of a long secret.
    SharedTag,
    /// A symbol made from several bytes of the secret has exactly the union of their tags.
    MixedTag,
    /// A symbol made from one byte of the secret has exactly that byte's tag.
    OwnTag(u8),
}

#[derive(Clone)]
pub struct Hit<'a> {
    pub spelling: &'a Spelling,
    /// The matching bytes, as offsets in the area.
    pub span: Range<usize>,
    /// The symbols of the spelling that those bytes match.
    pub indices: Range<usize>,
    pub kind: HitKind,
}

impl<'a> Hit<'a> {
    /// Matches symbol `index` at offset `at`, then extends the match in both directions as far as
    /// it goes. `admits` gets the offsets and index of each symbol, and can stop the extension.
    pub fn grow(
        spelling: &'a Spelling,
        bytes: &[u8],
        at: usize,
        index: usize,
        admits: impl Fn(Range<usize>, usize) -> bool,
    ) -> Option<Self> {
        let (mut span, mut indices) = (at..at, index..index);
        let count = spelling.symbols.count();
        while indices.end < count
            && let Some(length) = spelling.match_start(&bytes[span.end..], indices.end)
            && admits(span.end..span.end + length, indices.end)
        {
            span.end += length;
            indices.end += 1;
        }
        if indices.is_empty() {
            return None;
        }
        while indices.start > 0
            && let Some(length) = spelling.match_end(&bytes[..span.start], indices.start - 1)
            && admits(span.start - length..span.start, indices.start - 1)
        {
            span.start -= length;
            indices.start -= 1;
        }
        Some(Self {
            spelling,
            span,
            indices,
            kind: HitKind::Taint,
        })
    }

    /// Yields the offsets and the index of each symbol.
    pub fn symbols(&self, bytes: &[u8]) -> impl Iterator<Item = (Range<usize>, usize)> {
        let (mut at, mut index) = (self.span.start, self.indices.start);
        std::iter::from_fn(move || {
            if at == self.span.end || index == self.indices.end {
                return None;
            }
            let length = match self.spelling.format {
                // `%25` is either an escaped `%` or three literal characters. Leaving a byte for
                // each remaining symbol tells the two apart.
                SymbolFormat::Url => {
                    let room = self.span.end - (self.indices.end - index - 1);
                    self.spelling
                        .match_start(&bytes[at..room.max(at)], index)
                        .unwrap_or(1)
                }
                format => format.width(),
            };
            let symbol = (at..at + length, index);
            at += length;
            index += usize::from(self.kind != HitKind::Fill);
            Some(symbol)
        })
    }

    /// Returns how many bits of the secret the hit spells.
    pub fn bits(&self) -> usize {
        self.spelling.symbols.bits(self.indices.clone()).len()
    }

    /// Returns the positions of the secret's bytes that the hit spells completely.
    pub fn positions(&self) -> Range<usize> {
        let bits = self.spelling.symbols.bits(self.indices.clone());
        bits.start.div_ceil(8)..bits.end / 8
    }

    pub fn is_whole(&self) -> bool {
        self.indices.len() == self.spelling.symbols.count()
    }

    pub fn lacks_taint(&self) -> bool {
        matches!(
            self.kind,
            HitKind::PartlyTaintedCopy | HitKind::UntaintedCopy
        )
    }

    /// Returns true if the hit reveals a whole byte of the secret and is not merely a plain hit
    /// under another name, as URL text without escapes or a single wide character would be.
    pub fn is_informative(&self, bytes: &[u8]) -> bool {
        let distinct = match self.spelling.format {
            SymbolFormat::Url => {
                let secret = self
                    .indices
                    .clone()
                    .map(|index| self.spelling.symbols.get(index).0 as u8);
                !secret.eq(bytes[self.span.clone()].iter().copied())
            }
            SymbolFormat::LittleEndian(_)
            | SymbolFormat::BigEndian(_)
            | SymbolFormat::VgaCell
            | SymbolFormat::DefaultVgaCell => self.bits() > 8,
            _ => true,
        };
        distinct && !self.positions().is_empty()
    }

    pub fn support(&self, area: &Area, secret_length: usize) -> Support {
        let mut support = Support::ContentAlone;
        for (span, index) in self.symbols(area.bytes) {
            let positions = self.spelling.positions(index);
            let expected = tag::of_positions(positions.clone());
            if area.tag_of(span.clone()) != expected {
                continue;
            }
            if offset::is_needed_for(secret_length)
                && area.comes_from(span, positions.start) != Some(true)
            {
                support = support.max(Support::SharedTag);
            } else if positions.len() == 1 {
                return Support::OwnTag(expected);
            } else {
                support = Support::MixedTag;
            }
        }
        support
    }
}

/// Returns the positions in `ranges`, sorted and without duplicates. The ranges are merged before
/// they are expanded, because a row of megabytes may repeat the same few.
pub fn each_position(ranges: impl Iterator<Item = Range<usize>>) -> Vec<u32> {
    let mut joined: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        match joined.last_mut() {
            Some(last) if (last.start..=last.end).contains(&range.start) => {
                last.end = last.end.max(range.end);
            }
            _ => joined.push(range),
        }
    }
    joined.sort_unstable_by_key(|range| range.start);
    let (mut positions, mut end) = (Vec::new(), 0);
    for range in joined {
        positions.extend(range.start.max(end) as u32..range.end as u32);
        end = end.max(range.end);
    }
    positions
}

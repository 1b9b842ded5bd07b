//! A claim that some bytes spell a piece of the secret.

use std::ops::Range;

use super::Area;
use super::layout::Layout;
use super::spelling::Spelling;
use crate::tag;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Consecutive symbols, all tainted.
    Taint,
    /// One tainted symbol, over and over.
    Fill,
    PartlyTaintedCopy,
    UntaintedCopy,
}

/// How far the tags agree with a reading, going by its best symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Support {
    ContentAlone,
    /// A symbol that is made from several bytes has just their tags.
    MixedTag,
    /// A symbol that is made from one byte has that byte's tag.
    OwnTag(u8),
}

#[derive(Clone)]
pub struct Reading<'a> {
    pub spelling: &'a Spelling,
    /// Offsets in the area.
    pub span: Range<usize>,
    /// Which of the spelling's symbols.
    pub indices: Range<usize>,
    pub origin: Origin,
}

impl<'a> Reading<'a> {
    /// The longest reading that has symbol `index` at `at`, and only symbols that `admits`.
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
            origin: Origin::Taint,
        })
    }

    /// The offsets and the index of each symbol.
    pub fn symbols(&self, bytes: &[u8]) -> impl Iterator<Item = (Range<usize>, usize)> {
        let (mut at, mut index) = (self.span.start, self.indices.start);
        std::iter::from_fn(move || {
            if at == self.span.end || index == self.indices.end {
                return None;
            }
            let length = match self.spelling.layout {
                // An escaped `%` and a literal `%25` start alike; only the bytes left tell them apart.
                Layout::Url => {
                    let room = self.span.end - (self.indices.end - index - 1);
                    self.spelling
                        .match_start(&bytes[at..room.max(at)], index)
                        .unwrap_or(1)
                }
                layout => layout.width(),
            };
            let symbol = (at..at + length, index);
            at += length;
            index += usize::from(self.origin != Origin::Fill);
            Some(symbol)
        })
    }

    /// How many bits of the secret it spells.
    pub fn bits(&self) -> usize {
        self.spelling.symbols.bits(self.indices.clone()).len()
    }

    /// The bytes of the secret that it spells in full.
    pub fn positions(&self) -> Range<usize> {
        let bits = self.spelling.symbols.bits(self.indices.clone());
        bits.start.div_ceil(8)..bits.end / 8
    }

    pub fn is_whole(&self) -> bool {
        self.indices.len() == self.spelling.symbols.count()
    }

    pub fn lacks_taint(&self) -> bool {
        matches!(
            self.origin,
            Origin::PartlyTaintedCopy | Origin::UntaintedCopy
        )
    }

    /// Whether it gives a byte away, and says more than a plain reading of the same bytes would.
    pub fn is_telling(&self, bytes: &[u8]) -> bool {
        let distinct = match self.spelling.layout {
            Layout::Url => {
                let secret = self
                    .indices
                    .clone()
                    .map(|index| self.spelling.symbols.get(index).0 as u8);
                !secret.eq(bytes[self.span.clone()].iter().copied())
            }
            Layout::LittleEndian(_) | Layout::BigEndian(_) | Layout::Cell | Layout::DefaultCell => {
                self.bits() > 8
            }
            _ => true,
        };
        distinct && !self.positions().is_empty()
    }

    pub fn support(&self, area: &Area) -> Support {
        let mut support = Support::ContentAlone;
        for (span, index) in self.symbols(area.bytes) {
            let positions = self.spelling.positions(index);
            let expected = tag::of_positions(positions.clone());
            if area.tag_of(span) == expected {
                if positions.len() == 1 {
                    return Support::OwnTag(expected);
                }
                support = Support::MixedTag;
            }
        }
        support
    }
}

/// Ascending, and once each. Ranges are joined first, as megabytes may repeat the same few.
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

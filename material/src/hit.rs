//! A piece of a value that a rule has found in memory, and the choice among those that overlap.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use crate::pattern::Arrangement;

/// What has been done to each byte on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Map {
    None,
    Case,
    Xor(u8),
    Add(u8),
}

impl Map {
    /// Gives the maps that could have turned `from` into `to`, the simplest first.
    pub fn candidates(from: u8, to: u8) -> impl Iterator<Item = Self> {
        let kept = (from == to).then_some(Self::None);
        let case = from.eq_ignore_ascii_case(&to).then_some(Self::Case);
        let masks =
            (from != to).then_some([Self::Xor(from ^ to), Self::Add(to.wrapping_sub(from))]);
        kept.into_iter()
            .chain(case)
            .chain(masks.into_iter().flatten())
    }

    pub fn fits(self, from: u8, to: u8) -> bool {
        match self {
            Self::None => from == to,
            Self::Case => from.eq_ignore_ascii_case(&to),
            Self::Xor(mask) => from ^ mask == to,
            Self::Add(amount) => from.wrapping_add(amount) == to,
        }
    }

    /// How much of a piece's evidence is spent on choosing this map's constant.
    pub fn cost_bits(self) -> u32 {
        match self {
            Self::None | Self::Case => 0,
            Self::Xor(_) | Self::Add(_) => 8,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Bytes(Arrangement, Map),
    /// Each word holds at most this many of the number's bits.
    Limbs(u32),
}

impl Layout {
    /// Leaves out the width of limbs, which is only measured, and so varies from piece to piece.
    pub fn kind(self) -> Self {
        match self {
            Self::Limbs(_) => Self::Limbs(0),
            bytes => bytes,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Hit {
    /// The offsets in the memory.
    pub span: Range<usize>,
    /// An index in the finder's values.
    pub value: usize,
    pub layout: Layout,
    /// The value's bytes that the hit shows.
    pub sources: Vec<Range<usize>>,
}

impl Hit {
    /// A hit that shows more of its value is better, and after that a plainer one.
    fn rank(&self) -> (Reverse<usize>, u8, usize) {
        let oddness = match self.layout {
            Layout::Bytes(Arrangement::AsIs, Map::None) => 0,
            Layout::Bytes(_, Map::None) => 1,
            Layout::Bytes(_, Map::Case) => 2,
            Layout::Bytes(..) => 3,
            Layout::Limbs(_) => 4,
        };
        let shown = self.sources.iter().map(Range::len).sum();
        (Reverse(shown), oddness, self.value)
    }
}

/// Keeps the best of the hits that overlap, and joins neighbours that are of the same value. The
/// result is sorted, and free of overlaps.
pub fn settle(mut hits: Vec<Hit>) -> Vec<Hit> {
    hits.sort_by_key(Hit::rank);
    let mut kept: BTreeMap<usize, Hit> = BTreeMap::new();
    for mut hit in hits {
        // A hit may have run a byte or two into its neighbour by chance.
        let length = hit.span.len();
        if let Some((_, before)) = kept.range(..=hit.span.start).next_back() {
            hit.span.start = hit.span.start.max(before.span.end);
        }
        if let Some((&start, _)) = kept.range(hit.span.start..).next() {
            hit.span.end = hit.span.end.min(start);
        }
        if 2 * hit.span.len() > length {
            kept.insert(hit.span.start, hit);
        }
    }
    let mut joined = Vec::from_iter(kept.into_values());
    joined.dedup_by(|next, last| {
        let joins =
            (last.span.end, last.value, last.layout) == (next.span.start, next.value, next.layout);
        if joins {
            last.span.end = next.span.end;
            last.sources.append(&mut next.sources);
        }
        joins
    });
    joined
}

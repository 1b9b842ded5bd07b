//! Offsets: which byte of a long secret a tainted byte came from.
//!
//! A tag names a position only modulo [`CODE_COUNT`]. For a longer secret, the flow log therefore
//! carries the true offset along with each byte that it logs. In a shorter secret the tag says it
//! all, and no offsets are kept.

use std::ops::Range;

use crate::tag::{self, CODE_COUNT};

/// Returns true if some positions of a secret of this length share a tag.
pub fn is_needed_for(secret_length: usize) -> bool {
    secret_length > CODE_COUNT
}

/// Returns the position with this `code` that is nearest to `near`.
pub fn nearest(code: usize, near: usize) -> usize {
    let laps = (near + CODE_COUNT / 2).saturating_sub(code) / CODE_COUNT;
    code + laps * CODE_COUNT
}

/// What is known of one byte's offset in the secret. It is *exact*, a *hint*, or unknown.
///
/// A hint is the likeliest offset, or for a mixed byte one of the offsets that it depends on. It says
/// where to compare the byte with the secret, and is never reported unless the two agree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offset(u32);

impl Offset {
    pub const UNKNOWN: Self = Self(0);
    const IS_EXACT: u32 = 1 << 31;
    const IS_LOST: u32 = 1 << 30;

    pub fn at(position: usize) -> Self {
        Self((position as u32 + 1) | Self::IS_EXACT)
    }

    /// Turns an exact offset into a hint.
    pub fn doubted(self) -> Self {
        Self(self.0 & !Self::IS_EXACT)
    }

    /// Marks an offset that is not exact as one that sampling may have lost. Such a hint may be far
    /// from the truth.
    pub fn or_lost(self) -> Self {
        match self.exact() {
            Some(_) => self,
            None => Self(self.0 | Self::IS_LOST),
        }
    }

    pub fn is_lost(self) -> bool {
        self.0 & Self::IS_LOST != 0
    }

    /// Returns the offset of a byte that was made from this one and has this `tag`.
    pub fn for_tag(self, tag: u8) -> Self {
        match self.exact() {
            _ if tag == 0 => Self::UNKNOWN,
            Some(position) if tag::of_position(position) == tag => self,
            _ => self.doubted(),
        }
    }

    pub fn exact(self) -> Option<usize> {
        self.likely().filter(|_| self.0 & Self::IS_EXACT != 0)
    }

    /// Returns the offset, whether it is exact or a hint.
    pub fn likely(self) -> Option<usize> {
        ((self.doubted().0 & !Self::IS_LOST) as usize).checked_sub(1)
    }
}

/// A set of offsets, kept as ranges.
#[derive(Clone, Debug, Default)]
pub struct OffsetSet {
    /// These may overlap and be in any order, so that adding one takes constant time.
    ranges: Vec<Range<u32>>,
    /// How many ranges there were when they were last merged.
    merged_count: usize,
}

impl OffsetSet {
    pub fn insert(&mut self, position: usize) {
        let position = position as u32;
        match self.ranges.last_mut() {
            Some(last) if last.start <= position + 1 && position <= last.end => {
                *last = last.start.min(position)..last.end.max(position + 1);
            }
            _ => self.ranges.push(position..position + 1),
        }
        if self.ranges.len() > 2 * self.merged_count + 16 {
            self.ranges = self.ranges();
            self.merged_count = self.ranges.len();
        }
    }

    /// Returns the offsets as ascending ranges that do not touch.
    pub fn ranges(&self) -> Vec<Range<u32>> {
        let mut ranges = self.ranges.clone();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            if touches {
                last.end = last.end.max(next.end);
            }
            touches
        });
        ranges
    }
}

impl FromIterator<usize> for OffsetSet {
    fn from_iter<I: IntoIterator<Item = usize>>(positions: I) -> Self {
        let mut set = Self::default();
        positions.into_iter().for_each(|it| set.insert(it));
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_stays_exact_only_with_its_own_tag() {
        let offset = Offset::at(143);
        assert_eq!(offset.for_tag(tag::of_position(3)).exact(), Some(143));
        let mixed = offset.for_tag(tag::of_positions(3..5));
        assert_eq!((mixed.exact(), mixed.likely()), (None, Some(143)));
        assert_eq!(offset.for_tag(0).likely(), None);
    }

    #[test]
    fn the_nearest_position_may_lie_in_either_direction() {
        let found =
            [(69, 0), (69, 141), (1, 139), (3, 143)].map(|(code, near)| nearest(code, near));
        assert_eq!(found, [69, 139, 141, 143]);
    }

    #[test]
    fn a_set_merges_offsets_that_come_in_any_order() {
        let shuffled = (0..1000).map(|it| it * 7 % 1000);
        let set = OffsetSet::from_iter(shuffled.filter(|&it| it != 500));
        assert_eq!(set.ranges(), [0..500, 501..1000]);
    }
}

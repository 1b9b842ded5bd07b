//! Decides which pieces of a watched value are too long to be found by chance.
//!
//! `free` overwrites the start of a block, and a page boundary can split a copy, so a value that is
//! left behind is often not whole. A piece counts if it contains a *core*: at least 8 consecutive
//! bytes, of which the unpredictable ones hold at least 48 bits.
//!
//! | A byte that is | Holds |
//! |---|--:|
//! | Zero, the next of a run or of a counting sequence, or the end of a pair that has just occurred | 0 bits |
//! | Among decimal digits only | 3 bits |
//! | Among hex digits only, or among letters of one case and spaces | 4 bits |
//! | Among other text | 6 bits |
//! | Among any other bytes | 8 bits |
//!
//! Whatever a GiB of memory holds, it has 8 given bytes of a random value with a probability of at
//! most 2^-34. A value that is not random may share a piece with the guest, such as a format's
//! header. Such a piece is there from the start, and is then excluded.

use std::collections::BTreeMap;
use std::ops::Range;

use super::hit::Hit;
use super::spelling::Spelling;

const MIN_BYTES: usize = 8;
const MIN_BITS: usize = 48;
/// A core must reach its bits within this many bytes.
const MAX_WEIGHED_BYTES: usize = 64;
/// A pair of bytes is predictable if it has occurred within this distance.
const REPEAT_DISTANCE: usize = 16;
/// Each core needs its own anchors, and many anchors slow the scan. So a core of a long value has
/// one byte for every this many of the value, up to `LONGEST_MIN_BYTES`.
const VALUE_BYTES_PER_CORE_BYTE: usize = 16;
/// This is far less than a page, so a long value is found however its pages are scattered.
const LONGEST_MIN_BYTES: usize = 1024;

/// Tells whether a byte is in the alphabet.
type Alphabet = fn(&u8) -> bool;

/// Each alphabet that a piece may keep to, with the bits that a byte then holds. Smaller ones come
/// first.
const ALPHABETS: [(Alphabet, usize); 5] = [
    (u8::is_ascii_digit, 3),
    (u8::is_ascii_hexdigit, 4),
    (|byte| byte.is_ascii_lowercase() || *byte == b' ', 4),
    (|byte| byte.is_ascii_uppercase() || *byte == b' ', 4),
    (
        |byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace(),
        6,
    ),
];

pub struct Pieces {
    /// The position at which each of the joined values ends. No piece spans two of them.
    value_ends: Vec<usize>,
    /// The cores that contain no other core, in order.
    cores: Vec<Range<usize>>,
    /// For the name of a spelling, whether each position lies in a piece that is excluded.
    excluded: BTreeMap<&'static str, Vec<bool>>,
}

impl Pieces {
    /// Positions are those of the values joined. Among several values, one that has no core counts
    /// when it is whole.
    pub fn of(values: &[&[u8]]) -> Self {
        let (mut value_ends, mut cores, mut start) = (Vec::new(), Vec::new(), 0);
        for value in values {
            let mut own = cores_of(value);
            if own.is_empty() && values.len() > 1 {
                own.push(0..value.len());
            }
            cores.extend(own.iter().map(|it| start + it.start..start + it.end));
            start += value.len();
            value_ends.push(start);
        }
        Self {
            value_ends,
            cores,
            excluded: BTreeMap::new(),
        }
    }

    pub fn is_of_one_value(&self) -> bool {
        self.value_ends.len() == 1
    }

    /// Yields the positions of each core, from the last to the first.
    pub fn cores(&self) -> impl Iterator<Item = Range<usize>> {
        self.cores.iter().rev().cloned()
    }

    /// Returns a length that no core is shorter than.
    pub fn shortest(&self) -> usize {
        self.cores
            .iter()
            .map(Range::len)
            .fold(MIN_BYTES, usize::min)
    }

    /// Returns the piece that has symbol `index` at offset `at`, if there is one and it counts.
    pub fn find<'a>(
        &self,
        spelling: &'a Spelling,
        bytes: &[u8],
        at: usize,
        index: usize,
    ) -> Option<Hit<'a>> {
        let position = spelling.positions(index).start;
        let number = self.value_ends.partition_point(|&end| end <= position);
        let start = number.checked_sub(1).map_or(0, |it| self.value_ends[it]);
        let value = spelling.indices_of(start..self.value_ends[number]);
        Hit::grow(spelling, bytes, at, index, |_, it| value.contains(&it))
            .filter(|piece| self.counts(piece) && piece.is_informative(bytes))
    }

    fn counts(&self, piece: &Hit) -> bool {
        let Range { start, end } = piece.positions();
        let excluded = self.excluded.get(piece.spelling.name);
        let first = self.cores.partition_point(|core| core.start < start);
        let mut inside = self.cores[first..].iter().take_while(|it| it.end <= end);
        inside.any(|core| excluded.is_none_or(|it| !it[core.clone()].contains(&true)))
    }

    /// Makes the bytes at `positions` count towards no piece in the spelling called `name`.
    pub fn exclude(&mut self, name: &'static str, positions: Range<usize>) {
        let length = self.length();
        let excluded = self.excluded.entry(name);
        excluded.or_insert_with(|| vec![false; length])[positions].fill(true);
    }

    /// Returns how many positions are excluded in some spelling.
    pub fn excluded_bytes(&self) -> usize {
        let is_excluded = |&position: &usize| self.excluded.values().any(|it| it[position]);
        (0..self.length()).filter(is_excluded).count()
    }

    fn length(&self) -> usize {
        self.value_ends.last().copied().unwrap_or(0)
    }
}

fn cores_of(value: &[u8]) -> Vec<Range<usize>> {
    let shortest = (value.len() / VALUE_BYTES_PER_CORE_BYTE).clamp(MIN_BYTES, LONGEST_MIN_BYTES);
    let is_predictable = Vec::from_iter((0..value.len()).map(|at| is_predictable(value, at)));
    let mut cores: Vec<Range<usize>> = Vec::new();
    for start in (0..value.len()).rev() {
        let Some(length) = bytes_for_enough_bits(&value[start..], &is_predictable[start..]) else {
            continue;
        };
        // A long core may reach back from its unpredictable bytes, if they are near the end.
        let end = (start + length.max(shortest)).min(value.len());
        let Some(start) = end.checked_sub(shortest).map(|it| it.min(start)) else {
            continue;
        };
        if cores.last().is_none_or(|later| end < later.end) {
            cores.push(start..end);
        }
    }
    cores.reverse();
    cores
}

fn is_predictable(value: &[u8], at: usize) -> bool {
    let recent = &value[at.saturating_sub(REPEAT_DISTANCE)..at];
    let byte = value[at];
    let goes_on = matches!(*recent, [.., a, b] if b.wrapping_sub(a) == byte.wrapping_sub(b));
    let repeats = |&last: &u8| recent.windows(2).any(|pair| pair == [last, byte]);
    byte == 0 || goes_on || recent.last().is_some_and(repeats)
}

/// Returns the length of the shortest start of `bytes` that holds [`MIN_BITS`].
fn bytes_for_enough_bits(bytes: &[u8], is_predictable: &[bool]) -> Option<usize> {
    let (mut keeps_to, mut unpredictable) = ([true; ALPHABETS.len()], 0);
    for (at, byte) in bytes.iter().enumerate().take(MAX_WEIGHED_BYTES) {
        // Zeros pad text as well as numbers, so they do not widen the alphabet.
        for (keeps_to, (contains, _)) in keeps_to.iter_mut().zip(ALPHABETS) {
            *keeps_to &= contains(byte) || *byte == 0;
        }
        unpredictable += usize::from(!is_predictable[at]);
        let alphabet = keeps_to.iter().position(|&it| it);
        if unpredictable * alphabet.map_or(8, |it| ALPHABETS[it].1) >= MIN_BITS {
            return Some(at + 1);
        }
    }
    None
}

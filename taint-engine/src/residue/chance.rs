//! Separates real pieces of the secret from matches that occur by chance.
//!
//! A hash or a cipher leaves many tainted bytes that look random (*noise*), and some of them happen
//! to equal a byte of the secret. Reporting those as readable would be a false positive. A hit is
//! kept if either of these holds:
//!
//! - It spells too many bits to be a coincidence in a stretch of that length.
//! - One of its symbols carries exactly the tag of the secret's byte that it spells, and the rest
//!   of the stretch does not look like noise that could have produced it. Nor may it be a part of
//!   an address that merely carries that tag (see `pointers`).
//!
//! A false negative is worse than a false positive, so the thresholds favour keeping a hit.

use std::collections::BTreeSet;
use std::ops::Range;

use super::area::Area;
use super::format::SymbolFormat;
use super::hit::{Hit, Support};
use super::pointers::Pointers;
use crate::tag::CODE_COUNT;
use crate::tag::is_single;

/// A hit is kept for its length if the odds of a coincidence, over all the offsets where it could
/// have occurred, are at most 1 in 2^12.
const MARGIN_BITS: usize = 12;
/// A stretch this long is probably one page of a much larger buffer, such as a password hash's. It
/// is assumed to offer 2^`BULK_BITS` offsets for a coincidence.
const BULK_BYTES: usize = 1024;
const BULK_BITS: usize = 28;
/// A hit on the whole secret needs this smaller margin.
const WHOLE_SECRET_MARGIN_BITS: usize = 4;
/// A piece of the secret must spell at least this many bits if its tags do not identify it.
const UNSUPPORTED_MIN_BITS: usize = 32;
/// This many distinct values or tags indicate noise. An arithmetic carry spreads a tag to fewer
/// bytes, and even the smallest hash has more.
const NOISY_VARIETY: usize = 12;
/// In noise, about one byte in 85 matches by chance. Hits are taken as real if they cover one byte
/// for every `DENSE_RATIO` bytes of noise, and at least `DENSE_POSITIONS` positions of the secret.
const DENSE_RATIO: usize = 8;
const DENSE_POSITIONS: usize = 3;
/// A character at the edge of this much noise, or less, may be a real one that lies next to it.
const NEIGHBOUR_BYTES: usize = 128;

/// Removes the hits that chance explains, and sorts the rest by offset.
pub fn drop_coincidences(
    hits: &mut Vec<Hit>,
    area: &Area,
    stretches: &[Range<usize>],
    secret_length: usize,
) {
    hits.sort_by_key(|hit| hit.span.start);
    // Every hit contains a tainted byte. It is judged with the first stretch that it overlaps.
    let stretch_of = |hit: &Hit| stretches.partition_point(|stretch| stretch.end <= hit.span.start);
    let mut pointers = Pointers::new(area);
    let mut keep = Vec::with_capacity(hits.len());
    for group in hits.chunk_by(|a, b| stretch_of(a) == stretch_of(b)) {
        let stretch = &stretches[stretch_of(&group[0])];
        let mut noise = None;
        keep.extend(group.iter().map(|hit| {
            let support = hit.support(area, secret_length);
            is_too_long_for_chance(hit, support, stretch.len(), secret_length)
                || match support {
                    Support::OwnTag(tag) => {
                        let noise =
                            noise.get_or_insert_with(|| Noise::measure(area, stretch, group));
                        !noise.explains(hit, tag, stretch) && !pointers.explain(&hit.span, tag)
                    }
                    _ => false,
                }
        }));
    }
    let mut keep = keep.into_iter();
    hits.retain(|_| keep.next() == Some(true));
}

fn is_too_long_for_chance(
    hit: &Hit,
    support: Support,
    stretch_length: usize,
    secret_length: usize,
) -> bool {
    // This is the base-2 logarithm of the number of offsets at which a coincidence could occur.
    let places = if stretch_length < BULK_BYTES {
        log2(stretch_length)
    } else {
        BULK_BITS
    };
    if hit.is_whole() && secret_length > 1 && hit.bits() >= places + WHOLE_SECRET_MARGIN_BITS {
        return true;
    }
    // Zeros are common in memory, so matching them is not evidence.
    let symbols = &hit.spelling.symbols;
    let zeros = hit
        .indices
        .clone()
        .filter(|&index| symbols.get(index).0 == 0)
        .count();
    let bits = hit.bits().saturating_sub(zeros * symbols.size());
    let (pieces, least) = match support {
        Support::ContentAlone => (secret_length, UNSUPPORTED_MIN_BITS),
        Support::SharedTag => (secret_length.div_ceil(CODE_COUNT), UNSUPPORTED_MIN_BITS),
        _ => (1, 0),
    };
    // If the hit is the entire stretch, there is no noise around it, and its zeros count too.
    let fills_stretch = hit.span.len() >= stretch_length && bits > 0;
    let bits = if fills_stretch { hit.bits() } else { bits };
    bits >= least.max(places + log2(pieces) + MARGIN_BITS)
}

fn log2(count: usize) -> usize {
    count.next_power_of_two().ilog2() as usize
}

/// Statistics of the bytes in a stretch that belong to no hit and have the tag of a single
/// position. Only such bytes can match both a character and its tag by chance, so bytes with mixed
/// tags, such as a checksum, are not counted.
struct Noise {
    /// The number of those bytes, not counting zeros.
    bytes: usize,
    /// For each tag, the set of byte values that occur with it, as a bitmap.
    values: Box<[[u64; 4]; 256]>,
    /// The number of distinct tags among those bytes.
    tag_variety: usize,
    is_dense_with_hits: bool,
}

impl Noise {
    /// `hits` must be sorted by offset.
    fn measure(area: &Area, stretch: &Range<usize>, hits: &[Hit]) -> Self {
        let mut values = Box::new([[0u64; 4]; 256]);
        let mut counts = [0usize; 256];
        let (mut at, mut read_bytes) = (stretch.start, 0);
        let spans = hits.iter().map(|hit| hit.span.clone());
        for span in spans.chain(std::iter::once(stretch.end..stretch.end)) {
            for unread in at..span.start {
                let (tag, byte) = (usize::from(area.tags[unread]), area.bytes[unread]);
                values[tag][usize::from(byte / 64)] |= 1 << (byte % 64);
                counts[tag] += usize::from(byte != 0);
            }
            read_bytes += span.end.saturating_sub(at.max(span.start));
            at = at.max(span.end);
        }
        let mut read_positions = BTreeSet::new();
        let has_enough_positions = (hits.iter().flat_map(Hit::positions))
            .any(|it| read_positions.insert(it) && read_positions.len() == DENSE_POSITIONS);
        let singles = (0..=u8::MAX).filter(|&tag| is_single(tag));
        let counts = singles.map(|tag| counts[usize::from(tag)]);
        let bytes = counts.clone().sum();
        Self {
            bytes,
            values,
            tag_variety: counts.filter(|&count| count > 0).count(),
            is_dense_with_hits: has_enough_positions && read_bytes * DENSE_RATIO >= bytes,
        }
    }

    /// Returns true if this noise could have produced `hit`, which carries `tag`, by chance.
    fn explains(&self, hit: &Hit, tag: u8, stretch: &Range<usize>) -> bool {
        let value_variety: u32 = self.values[usize::from(tag)]
            .iter()
            .map(|word| word.count_ones())
            .sum();
        let is_hash_of_this_byte = value_variety as usize >= NOISY_VARIETY;
        let is_beside = hit.spelling.format == SymbolFormat::Byte
            && self.bytes <= NEIGHBOUR_BYTES
            && (hit.span.start <= stretch.start || hit.span.end >= stretch.end);
        let is_inside_noise = self.tag_variety >= NOISY_VARIETY && !is_beside;
        (is_hash_of_this_byte || is_inside_noise) && !self.is_dense_with_hits
    }
}

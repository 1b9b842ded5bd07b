//! Tells a real piece of the secret from a match that noise made by chance.
//!
//! A false "clean" is worse than a false alarm, so a reading stays unless noise explains it well.

use std::ops::Range;

use super::area::Area;
use super::layout::Layout;
use super::reading::{Reading, Support};
use crate::tag::CODE_COUNT;
use crate::tag::is_single;

/// A piece must be this much less likely than the number of places where it could have occurred.
const MARGIN_BITS: usize = 12;
/// A long stretch is likely one page of megabytes, so it counts as a whole machine's worth.
const BULK_BYTES: usize = 1024;
const BULK_BITS: usize = 28;
const WHOLE_SECRET_MARGIN_BITS: usize = 4;
/// With no help from a tag, less than this is never enough, unless it is the whole secret.
const UNSUPPORTED_MIN_BITS: usize = 32;
/// More values than a carry spills into a word, and fewer than the smallest hash has.
const NOISY_VARIETY: usize = 12;
/// Chance matches about one byte in 85. One in 8, at several positions, is no chance.
const DENSE_RATIO: usize = 8;
const DENSE_POSITIONS: u32 = 3;
/// Noise of up to this size may simply lie beside a real character.
const NEIGHBOUR_BYTES: usize = 128;

pub fn drop_coincidences(
    readings: &mut Vec<Reading>,
    area: &Area,
    stretches: &[Range<usize>],
    secret_length: usize,
) {
    readings.sort_by_key(|reading| reading.span.start);
    // Every reading has a tainted byte, so it has a first stretch.
    let stretch_of =
        |reading: &Reading| stretches.partition_point(|stretch| stretch.end <= reading.span.start);
    let mut keep = Vec::with_capacity(readings.len());
    for group in readings.chunk_by(|a, b| stretch_of(a) == stretch_of(b)) {
        let stretch = &stretches[stretch_of(&group[0])];
        let mut noise = None;
        keep.extend(group.iter().map(|reading| {
            let support = reading.support(area);
            is_too_long_for_chance(reading, support, stretch.len(), secret_length)
                || match support {
                    Support::OwnTag(tag) if secret_length <= CODE_COUNT => {
                        let noise =
                            noise.get_or_insert_with(|| Noise::measure(area, stretch, group));
                        !noise.explains(reading, tag, stretch)
                    }
                    _ => false,
                }
        }));
    }
    let mut keep = keep.into_iter();
    readings.retain(|_| keep.next() == Some(true));
}

fn is_too_long_for_chance(
    reading: &Reading,
    support: Support,
    stretch_length: usize,
    secret_length: usize,
) -> bool {
    let places = if stretch_length < BULK_BYTES {
        log2(stretch_length)
    } else {
        BULK_BITS
    };
    if reading.is_whole()
        && secret_length > 1
        && reading.bits() >= places + WHOLE_SECRET_MARGIN_BITS
    {
        return true;
    }
    // Zeros are everywhere, so they prove nothing.
    let symbols = &reading.spelling.symbols;
    let zeros = reading
        .indices
        .clone()
        .filter(|&index| symbols.get(index).0 == 0)
        .count();
    let bits = reading.bits().saturating_sub(zeros * symbols.size());
    let (pieces, least) = match support {
        Support::ContentAlone => (secret_length, UNSUPPORTED_MIN_BITS),
        _ if secret_length > CODE_COUNT => {
            (secret_length.div_ceil(CODE_COUNT), UNSUPPORTED_MIN_BITS)
        }
        _ => (1, 0),
    };
    // A short stretch that is nothing but the piece leaves chance no room, zeros or not.
    let fills_stretch = reading.span.len() >= stretch_length && bits > 0;
    let bits = if fills_stretch { reading.bits() } else { bits };
    bits >= least.max(places + log2(pieces) + MARGIN_BITS)
}

fn log2(count: usize) -> usize {
    count.next_power_of_two().ilog2() as usize
}

/// The bytes of a stretch that have a single tag but no reading. Only such bytes can match a
/// character and its tag by chance: mixed ones, like a checksum, cast no doubt.
struct Noise {
    bytes: usize,
    /// For each tag, a bit for each value that it was seen with.
    values: Box<[[u64; 4]; 256]>,
    tag_variety: usize,
    is_dense_with_readings: bool,
}

impl Noise {
    /// `readings` ascend by their start.
    fn measure(area: &Area, stretch: &Range<usize>, readings: &[Reading]) -> Self {
        let mut values = Box::new([[0u64; 4]; 256]);
        let mut counts = [0usize; 256];
        let (mut at, mut read_bytes, mut read_positions) = (stretch.start, 0, 0u128);
        let spans = readings.iter().map(|reading| reading.span.clone());
        for span in spans.chain(std::iter::once(stretch.end..stretch.end)) {
            for unread in at..span.start {
                let (tag, byte) = (usize::from(area.tags[unread]), area.bytes[unread]);
                values[tag][usize::from(byte / 64)] |= 1 << (byte % 64);
                counts[tag] += usize::from(byte != 0);
            }
            read_bytes += span.end.saturating_sub(at.max(span.start));
            at = at.max(span.end);
        }
        for reading in readings {
            read_positions |= reading
                .positions()
                .fold(0, |all, position| all | 1 << position);
        }
        let singles = (0..=u8::MAX).filter(|&tag| is_single(tag));
        let counts = singles.map(|tag| counts[usize::from(tag)]);
        let bytes = counts.clone().sum();
        Self {
            bytes,
            values,
            tag_variety: counts.filter(|&count| count > 0).count(),
            is_dense_with_readings: read_positions.count_ones() >= DENSE_POSITIONS
                && read_bytes * DENSE_RATIO >= bytes,
        }
    }

    fn explains(&self, reading: &Reading, tag: u8, stretch: &Range<usize>) -> bool {
        let value_variety: u32 = self.values[usize::from(tag)]
            .iter()
            .map(|word| word.count_ones())
            .sum();
        let is_hash_of_this_byte = value_variety as usize >= NOISY_VARIETY;
        let is_beside = reading.spelling.layout == Layout::Byte
            && self.bytes <= NEIGHBOUR_BYTES
            && (reading.span.start <= stretch.start || reading.span.end >= stretch.end);
        let is_inside_noise = self.tag_variety >= NOISY_VARIETY && !is_beside;
        (is_hash_of_this_byte || is_inside_noise) && !self.is_dense_with_readings
    }
}

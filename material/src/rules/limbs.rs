//! Finds a number that is cut into *limbs*: words whose low bits are a run of the number's bits.
//!
//! Libraries use limbs of many widths, such as 30 bits in Python and 51 for Curve25519, so the width
//! is not assumed. The index has the number's bits at every bit offset. That also finds a number
//! that has been shifted, as for a division.

use std::ops::Range;

use linger_records::ValueKind;

use super::Search;
use crate::evidence::{log2, needed_bits};
use crate::hit::{Hit, Layout};
use crate::index::{Index, Place};
use crate::value::Value;

const SEED_BITS: u32 = 24;
const SEED_MASK: u64 = (1 << SEED_BITS) - 1;
const NARROWEST: u32 = 4;
/// Values of these sizes are taken for numbers.
const SIZES: Range<usize> = 12..8193;
/// One limb on its own counts if another word of its width matches with at most 2 to the minus this.
const LONE_LIMB_BITS: u32 = 34;

struct Number {
    value: usize,
    is_big_endian: bool,
    /// The least significant byte comes first, and zeros follow the last, for reading past it.
    bytes: Vec<u8>,
    bit_count: u32,
}

pub struct Limbs {
    numbers: Vec<Number>,
    index: Index,
}

/// Words of one size that follow each other in memory, upwards or downwards.
#[derive(Clone, Copy)]
struct Cells<'a> {
    bytes: &'a [u8],
    first: usize,
    size: usize,
    step: isize,
}

impl Cells<'_> {
    fn start(&self, index: usize) -> Option<usize> {
        (self.first).checked_add_signed(self.step * (index * self.size) as isize)
    }

    fn get(&self, index: usize) -> Option<u64> {
        let rest = self.bytes.get(self.start(index)?..)?;
        // A copy of a length that is not constant would be a call of memcpy.
        Some(match self.size {
            2 => u16::from_le_bytes(*rest.first_chunk()?).into(),
            4 => u32::from_le_bytes(*rest.first_chunk()?).into(),
            _ => u64::from_le_bytes(*rest.first_chunk()?),
        })
    }
}

fn width_of(word: u64) -> u32 {
    u64::BITS - word.leading_zeros()
}

impl Number {
    fn new(number: usize, value: &Value, is_big_endian: bool) -> Self {
        let mut bytes = value.bytes.clone();
        if is_big_endian {
            bytes.reverse();
        }
        bytes.extend([0; 16]);
        Self {
            value: number,
            is_big_endian,
            bytes,
            bit_count: 8 * value.bytes.len() as u32,
        }
    }

    /// Turns offsets that count from the least significant byte into offsets in the value.
    fn sources(&self, bytes: Range<u32>) -> Range<usize> {
        let (low, high) = (bytes.start as usize, bytes.end as usize);
        let length = self.bit_count as usize / 8;
        match self.is_big_endian {
            true => length - high..length - low,
            false => low..high,
        }
    }

    fn bits_at(&self, offset: u32) -> u64 {
        let window = self.bytes[offset as usize / 8..].first_chunk();
        (u128::from_le_bytes(*window.expect("zeros follow")) >> (offset % 8)) as u64
    }

    /// Counts the low bits of a word that equal the number's bits from `offset`.
    fn run(&self, word: u64, size: usize, offset: u32) -> u32 {
        let equal = (word ^ self.bits_at(offset)).trailing_zeros();
        equal.min(8 * size as u32).min(self.bit_count - offset)
    }

    /// Follows limbs for as long as each continues the one before. Gives their count, the bit
    /// offset at which they end, and the width of the widest.
    fn follow(&self, cells: Cells, mut offset: u32) -> (usize, u32, u32) {
        let (mut count, mut widest) = (1, 0);
        let Some(mut word) = cells.get(0) else {
            return (0, offset, 0);
        };
        loop {
            let run = self.run(word, cells.size, offset);
            // Zeros at the top of a limb hide where it ends, so the next limb has to show that.
            let mut widths = width_of(word).max(NARROWEST).max(widest.max(1) - 1)..=run;
            let next = cells.get(count).and_then(|next| {
                let continues = |&width: &u32| {
                    let start = offset + width;
                    let least = width_of(next).max(width - 1).min(self.bit_count - start);
                    start < self.bit_count
                        && self.run(next, cells.size, start) >= least.max(width_of(next))
                };
                Some((next, widths.find(continues)?))
            });
            let Some((next, width)) = next else {
                let last = run.min(width_of(word).max(widest));
                return (count, offset + last, widest.max(last));
            };
            (word, offset, count, widest) = (next, offset + width, count + 1, widest.max(width));
        }
    }
}

impl Limbs {
    /// `wanted` says which of the values to look for.
    pub fn new(values: &[Value], wanted: impl Fn(&Value) -> bool) -> Self {
        let mut numbers = Vec::new();
        for (number, value) in values.iter().enumerate() {
            if wanted(value) && SIZES.contains(&value.bytes.len()) && !value.weights.is_text() {
                numbers.push(Number::new(number, value, true));
                if value.kind == ValueKind::Bytes {
                    numbers.push(Number::new(number, value, false));
                }
            }
        }
        let seeds = (0..).zip(&numbers).flat_map(|(item, number)| {
            let offsets = 0..=number.bit_count - SEED_BITS;
            offsets.map(move |offset| (number.bits_at(offset) & SEED_MASK, Place { item, offset }))
        });
        // Small integers and masks are everywhere in memory.
        let seeds = seeds.filter(|(seed, _)| (4..=SEED_BITS - 4).contains(&seed.count_ones()));
        let index = Index::new(seeds.collect());
        Self { numbers, index }
    }

    /// Narrow limbs take longer to find, so they are looked for only among tainted bytes.
    pub fn find(&self, range: Range<usize>, is_tainted: bool, search: &mut Search) {
        if self.numbers.is_empty() {
            return;
        }
        let mut found_until = 0;
        for at in search.aligned(&range, if is_tainted { 4 } else { 8 }) {
            let word = search.bytes[at..].first_chunk().expect("it is whole");
            let word = u64::from(u32::from_le_bytes(*word));
            if word == 0 || at < found_until {
                continue;
            }
            if self.index.may_have(word & SEED_MASK) {
                for size in [8, 4] {
                    found_until = found_until.max(self.follow(word, (at, size), search));
                }
            }
            if is_tainted && (word <= SEED_MASK || is_all_short_limbs(&search.bytes[at..])) {
                found_until = found_until.max(self.follow_narrow(at, search));
            }
        }
    }

    /// Makes a seed from several limbs, for each width that they could have.
    #[cold]
    fn follow_narrow(&self, first: usize, search: &mut Search) -> usize {
        let mut end = 0;
        for size in [8, 4, 2] {
            let (bytes, step) = (search.bytes, 1);
            let cells = Cells {
                bytes,
                first,
                size,
                step,
            };
            let limbs: [u64; 6] = std::array::from_fn(|at| cells.get(at).unwrap_or(0));
            let least = width_of(limbs[0] | limbs[1] | limbs[2]).max(NARROWEST);
            for width in least..(least + 4).min(SEED_BITS).min(8 * size as u32) {
                let needed = &limbs[..SEED_BITS.div_ceil(width) as usize];
                let seed = needed.iter().rfold(0, |seed, limb| seed << width | limb);
                if self.index.may_have(seed & SEED_MASK) {
                    end = end.max(self.follow(seed, (first, size), search));
                }
            }
        }
        end
    }

    /// Offers the limbs that start at `first`. Gives the offset at which those that count end.
    #[cold]
    fn follow(&self, seed: u64, (first, size): (usize, usize), search: &mut Search) -> usize {
        let mut found_until = 0;
        for Place { item, offset } in self.index.places(seed & SEED_MASK) {
            let number = &self.numbers[item as usize];
            for step in [1, -1] {
                let bytes = search.bytes;
                let cells = Cells {
                    bytes,
                    first,
                    size,
                    step,
                };
                let (count, end, widest) = number.follow(cells, offset);
                let Some(last) = count.checked_sub(1).and_then(|it| cells.start(it)) else {
                    continue;
                };
                let weights = &search.values[number.value].weights;
                let touched = number.sources(offset / 8..end.div_ceil(8));
                let bits = weights.bits(touched).min(end - offset);
                let sources = number.sources(offset.div_ceil(8).min(end / 8)..end / 8);
                let is_lone_limb = count == 1 && cells.get(0).map(width_of) <= Some(widest);
                let needed = match is_lone_limb {
                    true => LONE_LIMB_BITS + log2(self.index.len()),
                    // Each further limb was tried at about two widths.
                    false => needed_bits(self.index.len()) + count as u32,
                };
                let span = first.min(last)..first.max(last) + size;
                let hit = Hit {
                    span: span.clone(),
                    value: number.value,
                    layout: Layout::Limbs(widest),
                    sources: Vec::from_iter(Some(sources)),
                };
                // One word may match as a lone limb and still start a longer row of narrower ones.
                if search.offer(hit, i64::from(bits) - i64::from(needed)) && count > 1 {
                    found_until = found_until.max(span.end);
                }
            }
        }
        found_until
    }
}

/// Tells whether the next eight 16-bit words all leave their top bit free, as limbs do.
fn is_all_short_limbs(bytes: &[u8]) -> bool {
    const TOP_BITS: u128 = u128::MAX / 0xffff * 0x8000;
    (bytes.first_chunk()).is_some_and(|it| u128::from_le_bytes(*it) & TOP_BITS == 0)
}

//! Weighs how unlikely it is that other data matches a piece of a value by chance.
//!
//! A random byte is 8 bits of evidence. A character of text is less, because other text shares its
//! alphabet. A public byte is none. Neither is a byte that could have been guessed: a zero, the next
//! of a run or of a counting sequence, or the end of a pair that has just occurred. Random data has a
//! few such bytes too, so one that stands alone still counts.

use std::ops::Range;
use std::sync::Arc;

/// A pair of bytes is predictable if it has occurred within this distance.
const REPEAT_DISTANCE: usize = 8;

/// No rule matches a given byte of random data with a probability of more than 2 to the minus this.
const CHANCE_BITS: u32 = 44;
/// Data that is not random matches more easily, so even a small index asks for this much.
const LEAST_BITS: u32 = 56;
/// A piece without taint needs this much more, as only its content speaks for it.
pub const UNTAINTED_EXTRA_BITS: u32 = 32;

/// Gives the evidence that a piece needs if it was looked up among this many others.
pub fn needed_bits(candidates: usize) -> u32 {
    LEAST_BITS.max(CHANCE_BITS + log2(candidates))
}

/// Rounds up.
pub fn log2(count: usize) -> u32 {
    count.next_power_of_two().ilog2()
}

#[derive(Clone)]
pub struct Weights {
    /// For each offset, how many of the bytes before it are unpredictable.
    counts: Arc<[u32]>,
    bits_per_byte: u32,
}

impl Weights {
    pub fn of(bytes: &[u8], public: &[Range<u32>]) -> Self {
        let mut counts = vec![1; bytes.len() + 1];
        for range in public {
            counts[range.start as usize + 1..=range.end as usize].fill(0);
        }
        counts[0] = 0;
        let predictable = Vec::from_iter((0..bytes.len()).map(|at| is_predictable(bytes, at)));
        for at in 0..bytes.len() {
            let near = &predictable[at.saturating_sub(2)..bytes.len().min(at + 3)];
            let is_guessed = predictable[at] && near.iter().filter(|&&it| it).count() > 1;
            counts[at + 1] = counts[at] + counts[at + 1] * u32::from(!is_guessed);
        }
        Self {
            counts: counts.into(),
            bits_per_byte: bits_per_byte(bytes.trim_ascii()),
        }
    }

    pub fn unpredictable_bytes(&self, offsets: Range<usize>) -> u32 {
        self.counts[offsets.end] - self.counts[offsets.start]
    }

    pub fn bits(&self, offsets: Range<usize>) -> u32 {
        self.unpredictable_bytes(offsets) * self.bits_per_byte
    }

    pub fn is_text(&self) -> bool {
        self.bits_per_byte < 8
    }
}

fn bits_per_byte(bytes: &[u8]) -> u32 {
    let all = |is_member: fn(&u8) -> bool| bytes.iter().all(is_member);
    if all(u8::is_ascii_digit) {
        3
    } else if all(u8::is_ascii_hexdigit) || all(|&it| it.is_ascii_lowercase() || it == b' ') {
        4
    } else if all(|it| it.is_ascii_graphic() || it.is_ascii_whitespace()) {
        6
    } else {
        8
    }
}

fn is_predictable(bytes: &[u8], at: usize) -> bool {
    let (recent, byte) = (&bytes[at.saturating_sub(REPEAT_DISTANCE)..at], bytes[at]);
    let goes_on = matches!(*recent, [.., a, b] if b.wrapping_sub(a) == byte.wrapping_sub(b));
    let repeats = |&last: &u8| recent.windows(2).any(|pair| pair == [last, byte]);
    byte == 0 || goes_on || recent.last().is_some_and(repeats)
}

//! The orders and notations in which programs lay a value out.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use linger_records::ValueKind;
use num_bigint::BigUint;

use crate::value::{Caveat, Gives, Value};

/// Converting a longer number to decimal takes too long, and no key has one.
const MAX_DECIMAL_BYTES: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrangement {
    AsIs,
    Reversed,
    /// The bytes of each word of this size are reversed.
    Swapped(usize),
    /// The 32-bit words are in reverse order, as SHA's instructions want a hash's state.
    WordsReversed,
    /// Each 16 bytes are a 4 by 4 matrix with its rows and columns exchanged, as AES may keep a block.
    Transposed,
    /// Each half of a byte has a byte of its own. The high half comes first if this is true.
    Nibbles(bool),
    Hex,
    /// This character follows the two digits of each byte.
    SeparatedHex(u8),
    /// The value starts this many bytes before a group of four digits does.
    Base64(usize),
    Decimal,
}

pub struct Pattern {
    /// An index in the finder's values.
    pub value: usize,
    pub arrangement: Arrangement,
    pub bytes: Vec<u8>,
    /// The part of the value that is laid out. Only whole words can be swapped.
    part: Range<usize>,
}

impl Arrangement {
    pub fn all_for(value: &Value, wants_spellings: bool) -> Vec<Self> {
        use Arrangement::*;
        let mut all = vec![Reversed, Swapped(8)];
        if value.caveat != Caveat::OnlyRearranged {
            all.splice(..0, [AsIs]);
            all.extend([Swapped(4), WordsReversed]);
        }
        if !value.is_expansion() {
            all.push(Swapped(2));
        } else if value.caveat == Caveat::None {
            all.push(Transposed);
        }
        if matches!(value.gives, Gives::Spelt(_)) || wants_spellings && !value.is_expansion() {
            all.extend([
                Hex,
                SeparatedHex(b':'),
                SeparatedHex(b' '),
                Base64(0),
                Base64(1),
                Base64(2),
            ]);
        }
        let may_be_number = !value.is_expansion() && !value.weights.is_text();
        if may_be_number && value.bytes.len() <= MAX_DECIMAL_BYTES {
            all.extend([Decimal, Nibbles(true), Nibbles(false)]);
        }
        all
    }

    pub fn has_digits(self) -> bool {
        !matches!(
            self,
            Self::AsIs | Self::Reversed | Self::Swapped(_) | Self::WordsReversed | Self::Transposed
        )
    }
}

impl Pattern {
    pub fn new(number: usize, value: &Value, arrangement: Arrangement) -> Self {
        let length = value.bytes.len();
        let whole_words = |size: usize| match value.kind {
            // A number's words are counted from its least significant end.
            ValueKind::Number => length % size..length,
            ValueKind::Bytes => 0..length - length % size,
        };
        let part = match arrangement {
            Arrangement::Swapped(size) => whole_words(size),
            Arrangement::WordsReversed => whole_words(4),
            Arrangement::Transposed => length % 16..length,
            Arrangement::Base64(lead) => lead.min(length)..length,
            _ => 0..length,
        };
        let bytes = &value.bytes[part.clone()];
        let bytes = match arrangement {
            Arrangement::AsIs => bytes.to_vec(),
            Arrangement::Reversed => bytes.iter().rev().copied().collect(),
            Arrangement::Swapped(size) => {
                let words = bytes.chunks(size);
                words.flat_map(|it| it.iter().rev().copied()).collect()
            }
            Arrangement::WordsReversed => bytes.rchunks(4).flatten().copied().collect(),
            Arrangement::Transposed => (0..bytes.len()).map(|at| bytes[transposed(at)]).collect(),
            Arrangement::Nibbles(true) => bytes.iter().flat_map(|it| [it >> 4, it & 15]).collect(),
            Arrangement::Nibbles(false) => bytes.iter().flat_map(|it| [it & 15, it >> 4]).collect(),
            Arrangement::Hex => hex::encode(bytes).into(),
            Arrangement::SeparatedHex(separator) => {
                let digits = hex::encode(bytes).into_bytes();
                Vec::from_iter(digits.chunks(2)).join(&separator)
            }
            Arrangement::Base64(_) => STANDARD_NO_PAD.encode(bytes).into(),
            Arrangement::Decimal => BigUint::from_bytes_be(bytes).to_string().into(),
        };
        Self {
            value: number,
            arrangement,
            bytes,
            part,
        }
    }

    /// Gives the value's bytes that the pattern's bytes at `offsets` show in full.
    pub fn sources(&self, offsets: Range<usize>) -> Vec<Range<usize>> {
        let (Range { start, end }, length) = (offsets, self.part.len());
        let scaled = |bytes: usize, digits: usize| {
            let end = end * bytes / digits;
            Vec::from_iter(Some((start * bytes).div_ceil(digits).min(end)..end))
        };
        let by_word = |size: usize, place: &dyn Fn(Range<usize>) -> Range<usize>| {
            let words = start / size..end.div_ceil(size);
            Vec::from_iter(words.map(|it| place(start.max(it * size)..end.min((it + 1) * size))))
        };
        let within = match self.arrangement {
            Arrangement::AsIs => scaled(1, 1),
            Arrangement::Reversed => Vec::from_iter(Some(length - end..length - start)),
            Arrangement::Swapped(size) => by_word(size, &|it| {
                let mirror = (it.start / size * 2 + 1) * size;
                mirror - it.end..mirror - it.start
            }),
            Arrangement::WordsReversed => by_word(4, &|it| {
                let first = length - 4 - it.start / 4 * 4 + it.start % 4;
                first..first + it.len()
            }),
            Arrangement::Transposed => (start..end).map(transposed).map(|at| at..at + 1).collect(),
            Arrangement::Hex | Arrangement::Nibbles(_) => scaled(1, 2),
            Arrangement::SeparatedHex(_) => {
                Vec::from_iter(Some(start.div_ceil(3).min((end + 1) / 3)..(end + 1) / 3))
            }
            Arrangement::Base64(_) => scaled(3, 4),
            // Digits do not stand for single bytes, but they give away as many bits as these have.
            Arrangement::Decimal => scaled(length, self.bytes.len()),
        };
        let shifted = |it: Range<usize>| self.part.start + it.start..self.part.start + it.end;
        within.into_iter().map(shifted).collect()
    }
}

fn transposed(offset: usize) -> usize {
    offset / 16 * 16 + offset % 4 * 4 + offset / 4 % 4
}

//! Seeds by tag, for a secret so long that its positions share tags.
//!
//! A byte with the tag of position 3 may come from position 3, 73 or 143. Comparing it with all of
//! those would make a match by chance likelier, the longer the secret is. So it is compared only
//! with the one that its offset picks, and gets the same seeds as it would in a short secret.

use super::format::SymbolFormat;
use super::seeds::SymbolByte;
use super::spelling::{Spelling, SymbolSequence};
use crate::offset;
use crate::tag::{self, CODE_COUNT};

/// A symbol is made from at most this many bytes of the secret, as a character of UTF-8 is.
const MAX_BYTES_IN_SYMBOL: usize = 4;
/// A URL escape is wider than its format's other symbols.
const MIN_WIDTH_SEARCHED: usize = 3;

pub struct OffsetSeeds {
    /// For each tag, the codes of the positions at which a symbol with that tag can start.
    first_codes: Vec<Vec<u8>>,
    /// For each byte of the secret and each byte of memory, a bitmap of the spellings in which the
    /// one may be a part of the other's symbol.
    spellings_by_pair: Vec<[u32; 256]>,
    /// A bitmap of the spellings in which a symbol can be made from several bytes.
    mixing_spellings: u32,
    /// For each byte of the secret, a bitmap of the spellings in which its symbol is padded with zeros.
    padded_spellings: [u32; 256],
    /// For each tag, which byte values the secret has with it.
    bytes_by_tag: Vec<[bool; 256]>,
}

impl OffsetSeeds {
    /// The plain spelling must come first.
    pub fn new(spellings: &[Spelling]) -> Self {
        let mut first_codes = vec![Vec::new(); 256];
        for code in 0..CODE_COUNT {
            for count in 1..=MAX_BYTES_IN_SYMBOL {
                first_codes[usize::from(tag::of_positions(code..code + count))].push(code as u8);
            }
        }
        first_codes.iter_mut().for_each(Vec::dedup);

        let (mut spellings_by_pair, mut mixing_spellings) = (vec![[0; 256]; 256], 0);
        let mut padded_spellings = [0; 256];
        for (number, spelling) in spellings.iter().enumerate() {
            let spelled = |values: &[u32]| -> Vec<u8> {
                let encodings = values.iter().flat_map(|&it| spelling.format.encodings(it));
                encodings.flatten().collect()
            };
            let is_base64 = spelling.format == SymbolFormat::Base64Digit;
            let digits = is_base64.then(|| spelled(&Vec::from_iter(0..64)));
            let has_units = matches!(*spelling.symbols, SymbolSequence::Units(_));
            mixing_spellings |= u32::from(is_base64 || has_units) << number;
            for (own, by_byte) in (0..).zip(&mut spellings_by_pair) {
                let bytes = match (&digits, spelling.format) {
                    (Some(digits), _) => digits.clone(),
                    (_, SymbolFormat::HexDigit) => spelled(&[own >> 4, own & 15]),
                    _ if has_units && own >= 0x80 => Vec::from_iter(0..=u8::MAX),
                    _ => spelled(&[own]),
                };
                let is_padded = !(has_units && own >= 0x80) && spelling.format.pads_a_byte();
                padded_spellings[own as usize] |= u32::from(is_padded) << number;
                for byte in bytes {
                    by_byte[usize::from(byte)] |= 1 << number;
                }
            }
        }
        let (secret, mut bytes_by_tag) = (&spellings[0].symbols, vec![[false; 256]; 256]);
        for position in 0..secret.count() {
            let tag = usize::from(tag::of_position(position));
            bytes_by_tag[tag][secret.get(position).0 as usize] = true;
        }
        Self {
            bytes_by_tag,
            first_codes,
            spellings_by_pair,
            mixing_spellings,
            padded_spellings,
        }
    }

    /// Returns true if some symbol has this tag.
    #[inline]
    pub fn knows(&self, tag: u8) -> bool {
        !self.first_codes[usize::from(tag)].is_empty()
    }

    /// Returns true if the secret has this `byte` at some position with this `tag`.
    pub fn occurs(&self, tag: u8, byte: u8) -> bool {
        self.bytes_by_tag[usize::from(tag)][usize::from(byte)]
    }

    /// Adds to `seeds` the symbol bytes that the byte at `at` could be, if it has this `tag` and
    /// comes from the secret's position `near`, or from close to it. `wanted` is a bitmap of spellings.
    pub fn find(
        &self,
        spellings: &[Spelling],
        (bytes, at): (&[u8], usize),
        (tag, near): (u8, usize),
        wanted: u32,
        seeds: &mut Vec<SymbolByte>,
    ) {
        let secret = &spellings[0].symbols;
        let allowed = match tag::is_single(tag) {
            true => wanted,
            false => wanted & self.mixing_spellings,
        };
        // A padded symbol has a zero this close to each of its other bytes.
        let has_padding = bytes[at.saturating_sub(1)..bytes.len().min(at + 3)].contains(&0);
        for &code in &self.first_codes[usize::from(tag)] {
            let position = offset::nearest(code.into(), near);
            if position >= secret.count() {
                continue;
            }
            let own = secret.get(position).0 as usize;
            let mut numbers = self.spellings_by_pair[own][usize::from(bytes[at])] & allowed;
            if !has_padding {
                numbers &= !self.padded_spellings[own];
            }
            while numbers != 0 {
                let number = numbers.trailing_zeros() as usize;
                numbers &= numbers - 1;
                let spelling = &spellings[number];
                for index in spelling.indices_of(position..position + 1) {
                    let positions = spelling.positions(index);
                    if positions.start == position
                        && tag::of_positions(positions) == tag
                        && spelling.symbols.exact(index).is_some()
                    {
                        let offsets = offsets_in_symbol(spelling, index, bytes, at);
                        seeds.extend(offsets.map(|offset| SymbolByte {
                            spelling: number,
                            index,
                            offset,
                        }));
                    }
                }
            }
        }
    }
}

/// Yields each distance from `at` back to the start of a match for symbol `index` that covers `at`.
fn offsets_in_symbol(
    spelling: &Spelling,
    index: usize,
    bytes: &[u8],
    at: usize,
) -> impl Iterator<Item = usize> {
    let width = spelling.format.width().max(MIN_WIDTH_SEARCHED);
    (0..width.min(at + 1)).filter(move |&offset| {
        // The zeros in a wide symbol say nothing about its value.
        (spelling.match_start(&bytes[at - offset..], index))
            .is_some_and(|size| offset < size && (bytes[at] != 0 || size == 1))
    })
}

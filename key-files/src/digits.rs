//! Hex, base64 and Bech32, with the place of each digit. A decoder from a library gives only the
//! bytes, and linger must also know which digits spell each of them.

use std::ops::Range;

use bech32::Bech32;

const LOWER_HEX: &[u8] = b"0123456789abcdef";
const UPPER_HEX: &[u8] = b"0123456789ABCDEF";
pub const BASE64: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
pub const BASE64_URL: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
pub const BASE32: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
const LOWER_BECH32: &[u8] = b"qpzry9x8gf2tvdw0s3jn54khce6mua7l";
const UPPER_BECH32: &[u8] = b"QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L";
pub const BECH32_CHECKSUM_DIGITS: usize = 6;

/// The digits in a text that spell some bytes.
pub struct Digits {
    alphabet: &'static [u8],
    /// The offset of each digit in the text.
    pub offsets: Vec<usize>,
    /// How many leading bits no digit spells, as in hex with an odd number of digits.
    missing_bits: usize,
    /// The whole word, if it is Bech32 and so has a checksum.
    bech32_word: Option<Range<usize>>,
}

impl Digits {
    fn new(alphabet: &'static [u8], offsets: Vec<usize>) -> Self {
        Self {
            alphabet,
            offsets,
            missing_bits: 0,
            bech32_word: None,
        }
    }

    /// Reads hex in groups, each of which may start with `0x`.
    pub fn hex(text: &[u8], range: Range<usize>) -> Option<Self> {
        let is_separator = |it: &u8| it.is_ascii_whitespace() || b":,-".contains(it);
        let (mut offsets, mut groups, mut has_odd_group) = (Vec::new(), 0, false);
        for group in text[range].split(is_separator).filter(|it| !it.is_empty()) {
            let digits = match group {
                [b'0', b'x' | b'X', digits @ ..] => digits,
                _ => group,
            };
            if !digits.iter().all(u8::is_ascii_hexdigit) {
                return None;
            }
            offsets.extend(range_in(text, digits));
            groups += 1;
            has_odd_group |= digits.len() % 2 == 1;
        }
        if has_odd_group && groups > 1 {
            return None;
        }
        let is_upper = offsets.iter().any(|&at| text[at].is_ascii_uppercase());
        Some(Self {
            missing_bits: offsets.len() % 2 * 4,
            ..Self::new(if is_upper { UPPER_HEX } else { LOWER_HEX }, offsets)
        })
    }

    /// Reads base64 that may be wrapped, indented and unpadded. Its line breaks may be written as
    /// `\n`, as they are in a JSON string.
    pub fn base64(text: &[u8], range: Range<usize>, alphabet: &'static [u8]) -> Option<Self> {
        let (mut offsets, mut padding) = (Vec::new(), 0);
        let mut rest = &text[range.clone()];
        loop {
            rest = match rest {
                [] => break,
                [b'\\', b'n' | b'r', rest @ ..] => rest,
                [space, rest @ ..] if space.is_ascii_whitespace() => rest,
                [b'=', rest @ ..] => {
                    padding += 1;
                    rest
                }
                [digit, after @ ..] if padding == 0 && alphabet.contains(digit) => {
                    offsets.push(range.end - rest.len());
                    after
                }
                _ => return None,
            };
        }
        (offsets.len() % 4 != 1 && padding <= 2).then(|| Self::new(alphabet, offsets))
    }

    /// Reads a word that has only digits of this alphabet.
    pub fn word(text: &[u8], range: Range<usize>, alphabet: &'static [u8]) -> Option<Self> {
        let is_valid = text[range.clone()].iter().all(|it| alphabet.contains(it));
        is_valid.then(|| Self::new(alphabet, range.collect()))
    }

    /// Reads one word of Bech32, if its checksum is right.
    pub fn bech32(text: &[u8], word: Range<usize>) -> Option<Self> {
        let (prefix, _) = bech32::decode(str::from_utf8(&text[word.clone()]).ok()?).ok()?;
        let offsets = word.start + prefix.len() + 1..word.end - BECH32_CHECKSUM_DIGITS;
        let alphabet = match text[word.start].is_ascii_uppercase() {
            true => UPPER_BECH32,
            false => LOWER_BECH32,
        };
        Some(Self {
            bech32_word: Some(word),
            ..Self::new(alphabet, offsets.collect())
        })
    }

    fn width(&self) -> usize {
        self.alphabet.len().ilog2() as usize
    }

    pub fn byte_count(&self) -> usize {
        (self.missing_bits + self.offsets.len() * self.width()) / 8
    }

    /// Gives the bytes of which the digit with this index spells some bits.
    pub fn bytes_of(&self, digit: usize) -> Range<usize> {
        let first_bit = self.missing_bits + digit * self.width();
        let end = (first_bit + self.width()).div_ceil(8);
        (first_bit / 8).min(self.byte_count())..end.min(self.byte_count())
    }

    /// Gives the range of the text that spells `bytes`, which must not be empty.
    pub fn spelling_of(&self, bytes: Range<usize>) -> Range<usize> {
        let offset =
            |bit: usize| self.offsets[bit.saturating_sub(self.missing_bits) / self.width()];
        offset(bytes.start * 8)..offset(bytes.end * 8 - 1) + 1
    }

    pub fn decode(&self, text: &[u8]) -> Vec<u8> {
        let mut values = [0; 256];
        for (value, &digit) in (0..).zip(self.alphabet) {
            // Hex may mix its cases. An alphabet that has both overwrites this entry later.
            if digit.is_ascii_uppercase() {
                values[usize::from(digit.to_ascii_lowercase())] = value;
            }
            values[usize::from(digit)] = value;
        }
        let (mut bytes, mut pending, mut bits) = (Vec::new(), 0u32, self.missing_bits);
        for &at in &self.offsets {
            pending = pending << self.width() | values[usize::from(text[at])];
            bits += self.width();
            if bits >= 8 {
                bits -= 8;
                bytes.push((pending >> bits) as u8);
            }
        }
        bytes
    }

    /// Makes the same digits of `text` spell `bytes`.
    pub fn encode(&self, bytes: &[u8], text: &mut [u8]) -> Option<()> {
        if let Some(word) = self.bech32_word.clone() {
            let (prefix, _) = bech32::decode(str::from_utf8(&text[word.clone()]).ok()?).ok()?;
            let encoded = match self.alphabet == UPPER_BECH32 {
                true => bech32::encode_upper::<Bech32>(prefix, bytes).ok()?,
                false => bech32::encode_lower::<Bech32>(prefix, bytes).ok()?,
            };
            return (encoded.len() == word.len())
                .then(|| text[word].copy_from_slice(encoded.as_bytes()));
        }
        for (digit, &at) in self.offsets.iter().enumerate() {
            let bit = self.missing_bits + digit * self.width();
            let pair = [0, 1].map(|next| bytes.get(bit / 8 + next).copied().unwrap_or(0));
            let value = u16::from_be_bytes(pair) << (bit % 8) >> (16 - self.width());
            text[at] = self.alphabet[usize::from(value)];
        }
        Some(())
    }
}

/// Gives the offsets in `whole` of `part`, which must have been borrowed from it.
pub fn range_in(whole: &[u8], part: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

//! How one symbol of a spelling is stored in memory.
//!
//! A spelling cuts the secret into numbers (see `spelling`), and a format turns each number into
//! bytes. The symbol 0x5a (`Z`) is `5a` as a byte, `5a 00` in little-endian UTF-16, and either `Z`
//! or `%5a` in a URL.

use linger_keymap::{BREAK, key_for};

const BASE64_ALPHABETS: [&[u8; 64]; 2] = [
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_",
];
const BASE64_VALUES: [Option<u8>; 256] = {
    let mut values = [None; 256];
    let mut value = 0;
    while value < 64 {
        values[BASE64_ALPHABETS[0][value] as usize] = Some(value as u8);
        values[BASE64_ALPHABETS[1][value] as usize] = Some(value as u8);
        value += 1;
    }
    values
};
const ESCAPE_BYTES: usize = 3;
/// The low two bits with which Emacs marks an integer.
const FIXNUM_TAG: u64 = 2;
/// The VGA attribute for grey text on black.
const DEFAULT_ATTRIBUTE: u8 = 0x07;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolFormat {
    Byte,
    /// A byte written as itself, as `%xx`, or as `+` if it is a space.
    Url,
    HexDigit,
    Base64Digit,
    /// An integer of this many bytes.
    LittleEndian(usize),
    BigEndian(usize),
    /// An Emacs integer, which is `character << 2 | 2` in 64 bits.
    Fixnum,
    /// A character followed by any attribute byte. This is matched only in VGA memory, because too
    /// much other data would fit it.
    VgaCell,
    /// A character followed by the default attribute, as in a console's buffer in RAM.
    DefaultVgaCell,
    /// The scancode for pressing or releasing the character's key.
    Scancode,
    /// Linux's 16-bit keycode for the character's key.
    Keycode,
}

impl SymbolFormat {
    /// Returns the size of a symbol in bytes. A URL escape is the one exception, with three.
    pub fn width(self) -> usize {
        match self {
            Self::Byte | Self::Url | Self::HexDigit | Self::Base64Digit | Self::Scancode => 1,
            Self::VgaCell | Self::DefaultVgaCell | Self::Keycode => 2,
            Self::LittleEndian(width) | Self::BigEndian(width) => width,
            Self::Fixnum => 8,
        }
    }

    /// Returns true for the keyboard formats. A key types two characters (with and without shift),
    /// so its code can be compared with a known character but cannot be decoded.
    pub fn is_key(self) -> bool {
        matches!(self, Self::Scancode | Self::Keycode)
    }

    /// Returns true if a symbol whose value is one byte is filled up with zeros.
    pub fn pads_a_byte(self) -> bool {
        use SymbolFormat::{BigEndian, Fixnum, Keycode, LittleEndian};
        matches!(self, LittleEndian(2..) | BigEndian(2..) | Fixnum | Keycode)
    }

    /// Decodes the symbol at the start of `bytes`, and returns its value and its size.
    #[inline]
    pub fn decode(self, bytes: &[u8]) -> Option<(u32, usize)> {
        if self == Self::Url
            && let Some(value) = unescape(bytes)
        {
            return Some((value, ESCAPE_BYTES));
        }
        let symbol = bytes.get(..self.width())?;
        let append = |value: u32, &byte: &u8| value << 8 | u32::from(byte);
        let value = match self {
            Self::Byte | Self::Url | Self::VgaCell => symbol[0].into(),
            Self::DefaultVgaCell => (symbol[1] == DEFAULT_ATTRIBUTE).then_some(symbol[0].into())?,
            Self::HexDigit => hex_value(symbol[0])?,
            Self::Base64Digit => BASE64_VALUES[usize::from(symbol[0])]?.into(),
            Self::LittleEndian(_) => symbol.iter().rev().fold(0, append),
            Self::BigEndian(_) => symbol.iter().fold(0, append),
            Self::Fixnum => {
                let word = u64::from_le_bytes(*symbol.first_chunk()?);
                u32::try_from(word >> 2)
                    .ok()
                    .filter(|_| word & 3 == FIXNUM_TAG)?
            }
            Self::Scancode | Self::Keycode => return None,
        };
        Some((value, symbol.len()))
    }

    /// If `bytes` start with a symbol whose bits under `mask` equal `value`, returns its size.
    #[inline]
    pub fn match_start(self, bytes: &[u8], value: u32, mask: u32) -> Option<usize> {
        let first = *bytes.first()?;
        let matches = match self {
            Self::Url if unescape(bytes) == Some(value) => return Some(ESCAPE_BYTES),
            Self::Url => u32::from(first) == value || (first, value) == (b'+', b' '.into()),
            Self::Scancode => first & !BREAK == make_code(value as u8)?,
            Self::Keycode => bytes.starts_with(&[make_code(value as u8)?, 0]),
            _ => self.decode(bytes)?.0 & mask == value,
        };
        matches.then_some(self.width())
    }

    /// Like [`Self::match_start`], for the symbol at the end of `bytes`.
    pub fn match_end(self, bytes: &[u8], value: u32, mask: u32) -> Option<usize> {
        let ends_with = |length: usize| {
            let symbol = &bytes[bytes.len().checked_sub(length)?..];
            self.match_start(symbol, value, mask)
                .filter(|&matched| matched == length)
        };
        match self {
            Self::Url => ends_with(ESCAPE_BYTES).or_else(|| ends_with(1)),
            _ => ends_with(self.width()),
        }
    }

    /// Returns every byte sequence that can represent `value`. For [`Self::VgaCell`] it returns
    /// only the one with the default attribute.
    pub fn encodings(self, value: u32) -> Vec<Vec<u8>> {
        let byte = value as u8;
        let key = make_code(byte).into_iter();
        let mut encodings = match self {
            Self::Byte => vec![vec![byte]],
            Self::Url => {
                let mut encodings = vec![vec![byte], vec![if byte == b' ' { b'+' } else { byte }]];
                for high in hex_digits(byte >> 4) {
                    encodings.extend(hex_digits(byte & 15).map(|low| vec![b'%', high, low]));
                }
                encodings
            }
            Self::HexDigit => hex_digits(byte).map(|digit| vec![digit]).into(),
            Self::Base64Digit => BASE64_ALPHABETS
                .map(|digits| vec![digits[usize::from(byte)]])
                .into(),
            Self::LittleEndian(width) => vec![value.to_le_bytes()[..width].into()],
            Self::BigEndian(width) => vec![value.to_be_bytes()[4 - width..].into()],
            Self::Fixnum => vec![(u64::from(value) << 2 | FIXNUM_TAG).to_le_bytes().into()],
            Self::VgaCell | Self::DefaultVgaCell => vec![vec![byte, DEFAULT_ATTRIBUTE]],
            Self::Scancode => key
                .flat_map(|code| [vec![code], vec![code | BREAK]])
                .collect(),
            Self::Keycode => key.map(|code| vec![code, 0]).collect(),
        };
        encodings.sort_unstable();
        encodings.dedup();
        encodings
    }
}

fn make_code(character: u8) -> Option<u8> {
    key_for(character).map(|key| key.make_code)
}

fn hex_value(digit: u8) -> Option<u32> {
    char::from(digit).to_digit(16)
}

fn hex_digits(value: u8) -> [u8; 2] {
    let digit = b"0123456789abcdef"[usize::from(value)];
    [digit, digit.to_ascii_uppercase()]
}

fn unescape(bytes: &[u8]) -> Option<u32> {
    match *bytes {
        [b'%', high, low, ..] => Some(hex_value(high)? << 4 | hex_value(low)?),
        _ => None,
    }
}

//! The known ways in which a program may write a secret.
//!
//! A *spelling* cuts the secret into a sequence of numbers, its *symbols*, and stores each one in a
//! [`SymbolFormat`]. For the secret `Zq` (0x5a, 0x71):
//!
//! | Spelling | Symbols | Bytes in memory |
//! |---|---|---|
//! | `plain` | 0x5a, 0x71 | `Zq` |
//! | `hex` | 0x5, 0xa, 0x7, 0x1 | `5a71` or `5A71` |
//! | `utf-16` | 0x5a, 0x71 | `Z\0q\0` or `\0Z\0q` |
//!
//! Several spellings can share a name: there is one for each byte order, and one for each of the
//! three alignments that the secret can have within base64 text. To add a spelling, list it in
//! [`all`].

use std::ops::Range;
use std::sync::Arc;

use linger_records::Place;

use super::format::SymbolFormat;

pub const PLAIN: &str = "plain";

pub struct Spelling {
    pub name: &'static str,
    pub format: SymbolFormat,
    pub symbols: Arc<SymbolSequence>,
}

/// A secret cut into symbols.
pub enum SymbolSequence {
    /// Groups of `size` bits. The first group starts with `lead` bits of whatever data precedes the
    /// secret, as happens in base64.
    Bits {
        secret: Arc<[u8]>,
        size: usize,
        lead: usize,
    },
    /// The code units of non-ASCII text, each with the byte range of its character in the UTF-8
    /// secret.
    Units(Vec<(u32, Range<u32>)>),
}

/// Returns every spelling of `secret`. The order breaks ties between equally good hits: the earlier
/// spelling wins.
pub fn all(secret: &[u8]) -> Vec<Spelling> {
    let shared: Arc<[u8]> = secret.into();
    let bits = |size, lead| {
        Arc::new(SymbolSequence::Bits {
            secret: shared.clone(),
            size,
            lead,
        })
    };
    let mut spellings = Vec::new();
    let mut add = |name, format, symbols: &Arc<SymbolSequence>| {
        spellings.push(Spelling {
            name,
            format,
            symbols: symbols.clone(),
        });
    };

    let bytes = bits(8, 0);
    add(PLAIN, SymbolFormat::Byte, &bytes);
    add("url", SymbolFormat::Url, &bytes);
    add("hex", SymbolFormat::HexDigit, &bits(4, 0));
    for lead in [0, 2, 4] {
        add("base64", SymbolFormat::Base64Digit, &bits(6, lead));
    }
    // A program that treats the secret as Latin-1 widens it byte by byte. One that decodes it as
    // UTF-8 gets different code units, unless the text is ASCII.
    let mut widenings = vec![(bytes.clone(), bytes.clone())];
    if let Ok(text) = str::from_utf8(secret)
        && !text.is_ascii()
    {
        let utf16 = units(text, |character| {
            character
                .encode_utf16(&mut [0; 2])
                .iter()
                .map(|&unit| unit.into())
                .collect()
        });
        widenings.push((utf16, units(text, |character| vec![character.into()])));
    }
    for (utf16, utf32) in &widenings {
        add("utf-16", SymbolFormat::LittleEndian(2), utf16);
        add("utf-16", SymbolFormat::BigEndian(2), utf16);
        add("utf-32", SymbolFormat::LittleEndian(4), utf32);
        add("utf-32", SymbolFormat::BigEndian(4), utf32);
        add("fixnum", SymbolFormat::Fixnum, utf32);
    }
    add("vga", SymbolFormat::VgaCell, &bytes);
    add("vga", SymbolFormat::DefaultVgaCell, &bytes);
    // These stay last, so that the others keep their indices where no key was typed.
    add("scancode", SymbolFormat::Scancode, &bytes);
    add("keycode", SymbolFormat::Keycode, &bytes);
    spellings
}

fn units(text: &str, encode: impl Fn(char) -> Vec<u32>) -> Arc<SymbolSequence> {
    let units = text.char_indices().flat_map(|(at, character)| {
        let place = at as u32..(at + character.len_utf8()) as u32;
        encode(character)
            .into_iter()
            .map(move |unit| (unit, place.clone()))
    });
    Arc::new(SymbolSequence::Units(units.collect()))
}

impl SymbolSequence {
    pub fn count(&self) -> usize {
        match self {
            Self::Bits { secret, .. } if secret.is_empty() => 0,
            Self::Bits { secret, size, lead } => (lead + 8 * secret.len()).div_ceil(*size),
            Self::Units(units) => units.len(),
        }
    }

    /// Returns a symbol's value, and a mask of the bits in it that come from the secret.
    #[inline]
    pub fn get(&self, index: usize) -> (u32, u32) {
        match self {
            Self::Bits {
                secret, size: 8, ..
            } => (secret[index].into(), u32::MAX),
            Self::Bits { secret, size, lead } => {
                let bits = self.bits(index..index + 1);
                let byte = |at: usize| u32::from(secret.get(at).copied().unwrap_or(0));
                let pair = byte(bits.start / 8) << 8 | byte(bits.start / 8 + 1);
                let ones = (1 << bits.len()) - 1;
                let value = pair >> (16 - bits.start % 8 - bits.len()) & ones;
                let foreign_tail = (index + 1) * size - lead - bits.end;
                let mask = if bits.len() == *size {
                    u32::MAX
                } else {
                    ones << foreign_tail
                };
                (value << foreign_tail, mask)
            }
            Self::Units(units) => (units[index].0, u32::MAX),
        }
    }

    /// Returns a symbol's value, unless some of its bits come from neighbouring data.
    pub fn exact(&self, index: usize) -> Option<u32> {
        let (value, mask) = self.get(index);
        (mask == u32::MAX).then_some(value)
    }

    /// Returns the symbols that depend on the secret alone. That excludes only a first or last
    /// base64 digit that is shared with neighbouring data.
    pub fn exact_indices(&self) -> Range<usize> {
        let count = self.count();
        let shared = |index| usize::from(count > 0 && self.exact(index).is_none());
        shared(0)..count - shared(count.saturating_sub(1))
    }

    /// Returns the range of the secret's bits that the symbols `indices` spell.
    pub fn bits(&self, indices: Range<usize>) -> Range<usize> {
        match self {
            Self::Bits { secret, size, lead } => {
                let edge =
                    |index: usize| (index * size).saturating_sub(*lead).min(8 * secret.len());
                edge(indices.start)..edge(indices.end)
            }
            Self::Units(units) => {
                8 * units[indices.start].1.start as usize..8 * units[indices.end - 1].1.end as usize
            }
        }
    }

    /// Returns how many bits of the secret a typical symbol spells. A code unit counts as 8.
    pub fn size(&self) -> usize {
        match self {
            Self::Bits { size, .. } => *size,
            Self::Units(_) => 8,
        }
    }
}

impl Spelling {
    pub fn occurs_in(&self, place: Place) -> bool {
        self.format != SymbolFormat::VgaCell || place == Place::Vga
    }

    /// Returns the smallest size in memory of the symbols that depend on the secret alone.
    pub fn exact_bytes(&self) -> usize {
        self.symbols.exact_indices().len() * self.format.width()
    }

    /// Returns the positions of the secret's bytes that symbol `index` depends on.
    pub fn positions(&self, index: usize) -> Range<usize> {
        let bits = self.symbols.bits(index..index + 1);
        bits.start / 8..bits.end.div_ceil(8)
    }

    /// Returns the symbols that depend on any of the secret's bytes at `positions`.
    pub fn indices_of(&self, positions: Range<usize>) -> Range<usize> {
        match &*self.symbols {
            SymbolSequence::Bits { size, lead, .. } => {
                (lead + 8 * positions.start) / size..(lead + 8 * positions.end).div_ceil(*size)
            }
            SymbolSequence::Units(units) => {
                units.partition_point(|(_, place)| place.end as usize <= positions.start)
                    ..units.partition_point(|(_, place)| (place.start as usize) < positions.end)
            }
        }
    }

    /// If `bytes` start with symbol `index`, returns its size.
    #[inline]
    pub fn match_start(&self, bytes: &[u8], index: usize) -> Option<usize> {
        let (value, mask) = self.symbols.get(index);
        self.format.match_start(bytes, value, mask)
    }

    pub fn match_end(&self, bytes: &[u8], index: usize) -> Option<usize> {
        let (value, mask) = self.symbols.get(index);
        self.format.match_end(bytes, value, mask)
    }
}

//! Builds tagged memory for the residue tests. Its encoders share no code with the code under test.

mod ciphertext;
mod examples;
mod excess;
mod long;
mod material;
mod pages;
mod pieces;
mod properties;
mod public_parts;

use linger_records::{Place, Row};

use super::{Area, Examined, Examiner};
use crate::tag;

const SECRET: &[u8] = b"Zq7vK2xW9pLm4RtY";
const BASE: u64 = 0x1000;
const MIXED: u8 = 0xff;

#[derive(Clone, Debug, Default)]
struct Memory {
    bytes: Vec<u8>,
    tags: Vec<u8>,
}

impl FromIterator<(u8, u8)> for Memory {
    fn from_iter<I: IntoIterator<Item = (u8, u8)>>(pairs: I) -> Self {
        let (bytes, tags) = pairs.into_iter().unzip();
        Self { bytes, tags }
    }
}

impl std::ops::Add for Memory {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self.bytes.extend(other.bytes);
        self.tags.extend(other.tags);
        self
    }
}

impl Memory {
    fn retagged(self, tag: u8) -> Self {
        tagged(&self.bytes, tag)
    }

    fn part(&self, span: std::ops::Range<usize>) -> Self {
        span.map(|at| (self.bytes[at], self.tags[at])).collect()
    }

    fn area(&self) -> Area<'_> {
        Area {
            place: Place::Ram,
            address: BASE,
            bytes: &self.bytes,
            tags: &self.tags,
            offsets: None,
            public: &[],
            pages: None,
        }
    }

    /// Examines this memory, and asserts the invariants that hold for every input.
    fn examine(&self, examiner: &Examiner) -> Examined {
        let examined = joined(examiner, &self.area());
        let mut at = 0;
        for row in &examined.rows {
            let start = (row.address - BASE) as usize;
            assert!(
                at <= start && row.length > 0,
                "rows overlap, or one is empty"
            );
            assert!(
                self.tags[at..start].iter().all(|&tag| tag == 0),
                "taint outside rows"
            );
            at = start + row.length as usize;
            let tags = &self.tags[start..at];
            assert_eq!(row.tracked, tags.iter().any(|&tag| tag != 0));
            assert!(row.form.is_readable() || !tags.contains(&0));
            assert!(self.bytes[start..at].starts_with(&row.content) && tags.starts_with(&row.tags));
            let limit = if row.form.is_readable() {
                usize::MAX
            } else {
                Row::CONTENT_LIMIT
            };
            assert_eq!(row.content.len(), tags.len().min(limit));
        }
        assert!(
            self.tags[at..].iter().all(|&tag| tag == 0),
            "taint outside rows"
        );
        examined
    }
}

fn joined(examiner: &Examiner, area: &Area) -> Examined {
    let join = |mut all: Examined, part: Examined| {
        all.rows.extend(part.rows);
        all.partly_tainted_copies += part.partly_tainted_copies;
        all.is_cut_short |= part.is_cut_short;
        all
    };
    examiner.examine(area).reduce(join).unwrap()
}

/// Describes each row by its kind, offset, length and number of positions: `plain 0+16 =16`.
fn summary(rows: &[Row]) -> String {
    let describe = |row: &Row| {
        let kind = row.encoding.as_deref().unwrap_or(row.form.name());
        let mark = if row.tracked { "" } else { "untracked " };
        format!(
            "{mark}{kind} {}+{} ={}",
            row.address - BASE,
            row.length,
            row.positions.len()
        )
    };
    rows.iter().map(describe).collect::<Vec<_>>().join(", ")
}

fn tagged(bytes: &[u8], tag: u8) -> Memory {
    bytes.iter().map(|&byte| (byte, tag)).collect()
}

fn clean(bytes: &[u8]) -> Memory {
    tagged(bytes, 0)
}

/// Encodes each byte of `secret` with `spell`, and gives the result that byte's tag.
fn spelled(secret: &[u8], mut spell: impl FnMut(u8) -> Vec<u8>) -> Memory {
    let bytes = secret.iter().enumerate();
    bytes
        .flat_map(|(at, &byte)| {
            spell(byte)
                .into_iter()
                .map(move |byte| (byte, tag::of_position(at)))
        })
        .collect()
}

fn plain(secret: &[u8]) -> Memory {
    spelled(secret, |byte| vec![byte])
}

/// Encodes each character of `secret` with `spell`, and leaves the zeros in the result untainted.
fn wide(secret: &str, spell: impl Fn(char) -> Vec<u8>) -> Memory {
    let characters = secret.char_indices().flat_map(|(at, character)| {
        let tag = tag::of_positions(at..at + character.len_utf8());
        spell(character)
            .into_iter()
            .map(move |byte| (byte, if byte == 0 { 0 } else { tag }))
    });
    characters.collect()
}

fn utf16(secret: &str, order: fn(u16) -> [u8; 2]) -> Memory {
    wide(secret, |character| {
        character
            .encode_utf16(&mut [0; 2])
            .iter()
            .flat_map(|&unit| order(unit))
            .collect()
    })
}

fn utf32(secret: &str, order: fn(u32) -> [u8; 4]) -> Memory {
    wide(secret, |character| order(character.into()).into())
}

fn hex(secret: &[u8]) -> Memory {
    spelled(secret, |byte| format!("{byte:02x}").into())
}

fn fixnums(secret: &[u8]) -> Memory {
    spelled(secret, |byte| {
        (u64::from(byte) * 4 + 2).to_le_bytes().into()
    })
}

fn base64(data: &Memory, last_digits: &[u8; 2]) -> Memory {
    let digits: Vec<u8> = (b'A'..=b'Z')
        .chain(b'a'..=b'z')
        .chain(b'0'..=b'9')
        .chain(*last_digits)
        .collect();
    let bit = |at: usize| {
        data.bytes
            .get(at / 8)
            .map_or((0, 0), |byte| (byte >> (7 - at % 8) & 1, data.tags[at / 8]))
    };
    let digit = |first: usize| {
        let (value, tag) = (first..first + 6)
            .map(bit)
            .fold((0, 0), |all, bit| (all.0 * 2 + bit.0, all.1 | bit.1));
        (digits[usize::from(value)], tag)
    };
    (0..data.bytes.len() * 8).step_by(6).map(digit).collect()
}

/// Yields reproducible random bytes from the SplitMix64 generator.
fn random(mut state: u64) -> impl Iterator<Item = u8> {
    let words = std::iter::repeat_with(move || {
        state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let word = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        word ^ word >> 31
    });
    words.flat_map(u64::to_le_bytes)
}

fn noise(seed: u64, length: usize, tag: impl Fn(u8) -> u8) -> Memory {
    random(seed)
        .zip(random(!seed).map(tag))
        .take(length)
        .collect()
}

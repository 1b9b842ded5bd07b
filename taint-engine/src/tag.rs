//! Tags: one byte of shadow that says which byte of the secret a guest byte depends on.
//!
//! Zero means clean (untainted). Each position in the secret gets a code with exactly four bits
//! set, and tags are combined with bitwise OR, which is one host instruction. Two different codes
//! have five or more bits between them, so a combination is never mistaken for a single position:
//!
//! ```text
//! position 0   0000_1111
//! position 1   0001_0111
//! both         0001_1111   five bits, so "mixed"
//! ```

use std::ops::Range;

/// The number of bytes with exactly four bits set. In a longer secret, position 70 has the same
/// code as position 0, and so on, and [`crate::offset`] tells them apart.
pub const CODE_COUNT: usize = 70;

const CODES: [u8; CODE_COUNT] = {
    let mut codes = [0; CODE_COUNT];
    let (mut next, mut byte) = (0, 0u8);
    while next < CODE_COUNT {
        if byte.count_ones() == 4 {
            codes[next] = byte;
            next += 1;
        }
        byte += 1;
    }
    codes
};

/// What a tag says about its byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Clean,
    /// The byte depends on this one position of the secret, modulo [`CODE_COUNT`].
    Position(usize),
    /// The byte depends on several positions.
    Mixed,
}

/// Returns the tag of the secret's byte at `position`.
pub fn of_position(position: usize) -> u8 {
    CODES[position % CODE_COUNT]
}

/// Returns the tag of a byte that depends on all of `positions`.
pub fn of_positions(positions: Range<usize>) -> u8 {
    positions.fold(0, |tag, position| tag | of_position(position))
}

/// Returns the tag of a byte that was computed from bytes with these tags.
#[inline]
pub fn union(tags: &[u8]) -> u8 {
    // Most callers have a word or two, which the compiler's vector loop would take byte by byte.
    let (words, rest) = tags.as_chunks();
    let word = words
        .iter()
        .fold(0, |all, &it| all | u64::from_le_bytes(it));
    let word = word | word >> 32;
    let word = word | word >> 16;
    rest.iter()
        .fold((word | word >> 8) as u8, |all, tag| all | tag)
}

/// Returns the tag that a tainted address adds to each byte of the `value` loaded from it.
///
/// A lookup such as `keymap[scancode]` must pass the index's taint on. A value of 2^32 or more is
/// probably a pointer and gets none, because everything read through it would become tainted too.
pub fn through_address(address_tag: u8, value: &[u8]) -> u8 {
    let is_small = value.iter().skip(4).all(|&byte| byte == 0);
    if is_small { address_tag } else { 0 }
}

/// Returns true if `tag` names exactly one position. This is faster than [`meaning`].
pub fn is_single(tag: u8) -> bool {
    tag.count_ones() == of_position(0).count_ones()
}

pub fn meaning(tag: u8) -> Meaning {
    match CODES.binary_search(&tag) {
        Ok(position) => Meaning::Position(position),
        Err(_) if tag == 0 => Meaning::Clean,
        Err(_) => Meaning::Mixed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_union_has_the_bits_of_each_byte() {
        for length in 0..40 {
            assert_eq!(union(&vec![0; length]), 0);
            for at in 0..length {
                let mut tags = vec![1; length];
                tags[at] = 0x81;
                assert_eq!(union(&tags), 0x81);
            }
        }
    }

    #[test]
    fn a_union_names_a_position_only_if_both_tags_do() {
        for a in 0..CODE_COUNT {
            for b in 0..CODE_COUNT {
                let expected = if a == b {
                    Meaning::Position(a)
                } else {
                    Meaning::Mixed
                };
                assert_eq!(meaning(of_position(a) | of_position(b)), expected);
            }
        }
        assert_eq!(meaning(0), Meaning::Clean);
    }
}

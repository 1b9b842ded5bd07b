//! A shadow byte says which byte of the secret a guest byte came from.
//!
//! Zero is clean and union is bitwise OR. Each position gets a code with exactly four bits set, so
//! the union of two different codes has five or more, and reads as "mixed".

use std::ops::Range;

/// How many positions have a code of their own. Longer secrets reuse the codes in rotation.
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

/// What a shadow byte says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Clean,
    /// Depends on one position alone, counted modulo [`CODE_COUNT`].
    Position(usize),
    Mixed,
}

/// The tag of the secret's byte at `position`.
pub fn of_position(position: usize) -> u8 {
    CODES[position % CODE_COUNT]
}

/// The tag of a byte that was made from all of `positions`.
pub fn of_positions(positions: Range<usize>) -> u8 {
    positions.fold(0, |tag, position| tag | of_position(position))
}

/// The tag of a byte that was made from bytes with these tags.
pub fn union(tags: &[u8]) -> u8 {
    tags.iter().fold(0, |all, tag| all | tag)
}

/// What a load's address adds to each byte of `value`. A table of characters passes its index's
/// taint on; a table of pointers does not, or all that they point to would follow.
pub fn through_address(address_tag: u8, value: &[u8]) -> u8 {
    let is_small = value.iter().skip(4).all(|&byte| byte == 0);
    if is_small { address_tag } else { 0 }
}

/// Whether a tag names one position: [`meaning`] without its search, for megabytes of noise.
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

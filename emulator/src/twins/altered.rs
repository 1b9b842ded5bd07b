//! Recognises a copy in which one bit of each character has been replaced, as by `c | 1`.
//!
//! Such a copy spells the secret wherever the bit had that value already. It does not spell the
//! twin's secret, yet it is no chance match: it gives away seven bits of any character.

/// Tells whether setting or clearing one bit, the same in every character, explains both runs.
///
/// `own` and `other` are the bytes at one place in the run and in the twin. `characters` has the
/// secret's characters that `own` spells, in order, each with the twin's. Any bytes between them,
/// such as the zeros of UTF-16, must be the same in both runs.
pub fn has_replaced_bit(
    own: &[u8],
    other: &[u8],
    characters: impl Iterator<Item = [u8; 2]>,
) -> bool {
    let (mut characters, mut pairs) = (characters.peekable(), Vec::new());
    for (&own, &other) in own.iter().zip(other) {
        match characters.next_if(|&[character, _]| character == own) {
            Some([_, of_twin]) => pairs.extend([(own, own), (of_twin, other)]),
            None if own == other => {}
            None => return false,
        }
    }
    let is_explained_by = |bit: u8| {
        pairs.iter().all(|&(from, to)| from | bit == to)
            || pairs.iter().all(|&(from, to)| from & !bit == to)
    };
    let spells_all = characters.next().is_none() && !pairs.is_empty();
    spells_all && (0..u8::BITS).any(|number| is_explained_by(1 << number))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The secret is `13`, and its twin is `64`.
    fn is_kept(own: &[u8], other: &[u8]) -> bool {
        has_replaced_bit(own, other, [*b"16", *b"34"].into_iter())
    }

    #[test]
    fn one_bit_that_is_set_or_cleared_explains_both_runs() {
        assert!(is_kept(b"13", b"75"));
        assert!(is_kept(b"13", b"20"));
        assert!(is_kept(b"1\x003\0", b"7\x005\0"));
    }

    #[test]
    fn other_changes_do_not() {
        // These are a constant, two different bits, and a bit that the secret itself lacks.
        for other in [b"13", b"70", b"><"] {
            assert!(!is_kept(b"13", other));
        }
        assert!(!is_kept(b"1\x003\0", b"7x5\0"));
        assert!(!is_kept(b"3133", b"3133"));
    }
}

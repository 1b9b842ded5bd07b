//! What algorithms compute from a key before they use it.
//!
//! To add an algorithm, implement [`Expansion`] in a module here, and list it in [`ALL`].

mod aes;
mod ed25519;
mod ghash;
mod hmac;

use crate::value::Caveat;

pub const ALL: &[&dyn Expansion] = &[
    &aes::RoundKeys::Encryption,
    &aes::RoundKeys::Decryption,
    &ghash::HashKey,
    &hmac::Pads,
    &hmac::States,
    &ed25519::Scalar,
];

#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub bytes: &'a [u8],
    /// What the key is known to be for, such as "an Ed25519 seed". It may be empty.
    pub used_as: &'a str,
}

impl Key<'_> {
    /// Gives the AES keys that this may be. XTS takes two in one, and a short one gets zeros after it.
    fn aes_keys(&self) -> Vec<Vec<u8>> {
        let length = self.bytes.len();
        let padded = |size: usize| [self.bytes, &vec![0; size - length]].concat();
        let sizes = [16, 24, 32].into_iter();
        let sizes = sizes.filter(|&size| size == length || size > length && size != 24);
        let halves = [32, 64]
            .contains(&length)
            .then(|| self.bytes.chunks(length / 2));
        (sizes.map(padded))
            .chain(halves.into_iter().flatten().map(<[u8]>::to_vec))
            .collect()
    }
}

pub struct Expanded {
    /// What a user would call the whole of it.
    pub description: String,
    pub bytes: Vec<u8>,
    pub caveat: Caveat,
}

impl Expanded {
    fn new(description: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            description: description.into(),
            bytes: bytes.into(),
            caveat: Caveat::None,
        }
    }
}

/// What a piece of an expansion amounts to.
pub struct Piece {
    pub description: String,
    /// Whether the key can be computed from it.
    pub gives_key: bool,
}

pub trait Expansion: Sync {
    /// The name for the `material` column.
    fn material(&self) -> &'static str;

    /// Gives nothing for a key that the algorithm would not take.
    fn expand(&self, key: Key) -> Vec<Expanded>;

    /// Describes a piece that is worth more words than a count of its bytes. `is_found` has an entry
    /// for each byte of the expansion.
    fn describe(&self, _is_found: &[bool]) -> Option<Piece> {
        None
    }

    /// Whether programs compute with it as a number, and so may cut it into limbs.
    fn is_number(&self) -> bool {
        false
    }
}

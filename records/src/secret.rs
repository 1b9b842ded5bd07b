//! What is known about a secret beyond its name and its bytes.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// What a secret stands for, if it is hex, base64 or a key file. For other secrets this is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decoded {
    /// The secret bytes and numbers inside it.
    pub values: Vec<DecodedValue>,
    /// The ranges of the secret that give nothing away, such as labels, lengths and public halves.
    /// They are sorted and do not overlap.
    pub public_positions: Vec<Range<u32>>,
    /// The public numbers and keys that belong to it, whether or not it spells them.
    pub public_values: Vec<Vec<u8>>,
    /// The ranges of the secret that are the ciphertext of a key which linger has decrypted. They are
    /// tainted, so that the decrypted key is, but a copy of them gives nothing away.
    pub ciphertext_positions: Vec<Range<u32>>,
    /// What the user must be told about how the secret was read. Each continues a sentence that starts
    /// with the secret's name.
    pub notices: Vec<String>,
}

impl Decoded {
    pub fn is_public(&self, position: u32) -> bool {
        has_position(&self.public_positions, position)
    }

    /// Whether a copy of the secret's byte at `position` gives nothing away.
    pub fn is_harmless(&self, position: u32) -> bool {
        self.is_public(position) || has_position(&self.ciphertext_positions, position)
    }
}

/// `ranges` must be sorted and must not overlap.
pub fn has_position(ranges: &[Range<u32>], position: u32) -> bool {
    let next = ranges.partition_point(|range| range.end <= position);
    ranges.get(next).is_some_and(|it| it.start <= position)
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DecodedValue {
    /// The name for the `material` column, such as `rsa-p`.
    pub material: String,
    /// What a user would call it, such as "the prime p".
    pub description: String,
    pub kind: ValueKind,
    pub bytes: Vec<u8>,
    /// For each of `bytes`, the range of the secret that spells it.
    pub positions: Vec<Range<u32>>,
}

/// Says what programs may go on to compute from a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ValueKind {
    /// Bytes that may be the key of any algorithm, such as an Ed25519 seed or an AES key.
    Bytes,
    /// An unsigned number with its most significant byte first, such as an RSA prime.
    Number,
}

/// Describes a secret that nobody has named, and that was found because the guest used it as a key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyOrigin {
    /// The name of the secret whose taint the key had.
    pub made_from: String,
    /// What it was used as, such as "an AES-256 key".
    pub used_as: String,
    /// The call stack that first used it, with " < " between functions.
    pub first_used_by: String,
    /// The call stack that first wrote it to memory, if that is known.
    pub born_in: Option<String>,
}

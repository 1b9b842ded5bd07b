//! AES's round keys. Any run of them that is as long as the key gives the key back.

use super::{Expanded, Expansion, Key, Piece};
use crate::schedule::{self, BLOCK};

pub enum RoundKeys {
    /// The schedule without the key itself, which is its start and is found as what it is.
    Encryption,
    /// The round keys from the last down to number 1, as the equivalent inverse cipher takes them.
    Decryption,
}

impl Expansion for RoundKeys {
    fn material(&self) -> &'static str {
        "aes-round-keys"
    }

    fn expand(&self, key: Key) -> Vec<Expanded> {
        let expand = |key: &[u8]| {
            let bytes = match self {
                Self::Encryption => schedule::round_keys(key).as_flattened()[key.len()..].to_vec(),
                Self::Decryption => {
                    let all = schedule::decryption_round_keys(key);
                    all[1..].iter().rev().flatten().copied().collect()
                }
            };
            Expanded::new(format!("AES-{}'s round keys", 8 * key.len()), bytes)
        };
        key.aes_keys().iter().map(|it| expand(it)).collect()
    }

    fn describe(&self, is_found: &[bool]) -> Option<Piece> {
        let key_bytes = [16, 24, 32].into_iter().find(|&size| match self {
            Self::Encryption => is_found.len() + size == BLOCK * (schedule::rounds(size) + 1),
            Self::Decryption => is_found.len() == BLOCK * schedule::rounds(size),
        })?;
        let last = schedule::rounds(key_bytes);
        let mut blocks = Vec::from_iter(is_found.rchunks_exact(BLOCK));
        if matches!(self, Self::Decryption) {
            blocks.reverse();
        }
        let whole = blocks
            .iter()
            .enumerate()
            .filter(|(_, it)| !it.contains(&false));
        let rounds = Vec::from_iter(whole.map(|(from_end, _)| last - from_end).rev());
        let longest = rounds
            .chunk_by(|a, b| a + 1 == *b)
            .max_by_key(|it| it.len())?;

        let gives_key = BLOCK * longest.len() >= key_bytes;
        let which = match longest {
            [first, .., last] => format!("keys {first} to {last}"),
            _ => format!("key {}", longest[0]),
        };
        let direction = match self {
            Self::Encryption => "",
            Self::Decryption => " for decryption",
        };
        let outcome = match gives_key {
            true => ", from which the key follows",
            false => "",
        };
        Some(Piece {
            description: format!("AES-{} round {which}{direction}{outcome}", 8 * key_bytes),
            gives_key,
        })
    }
}

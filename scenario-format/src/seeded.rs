//! Pseudorandom bytes that depend only on the seed. They must be the same on every host and in every
//! version of linger.

use sha2::{Digest, Sha256};

pub(crate) fn bytes(seed: u64, purpose: &str, length: usize) -> Vec<u8> {
    let prefix = Sha256::new()
        .chain_update(seed.to_le_bytes())
        .chain_update(purpose);
    (0u64..)
        .flat_map(|block| prefix.clone().chain_update(block.to_le_bytes()).finalize())
        .take(length)
        .collect()
}

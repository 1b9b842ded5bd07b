//! HMAC's pads, and the state of the hash after each. With both states one can compute any MAC.

use md5::Md5;
use sha1::Sha1;
use sha2::digest::common::hazmat::SerializableState;
use sha2::digest::{Digest, block_api::BlockSizeUser};
use sha2::{Sha224, Sha256, Sha384, Sha512};

use super::{Expanded, Expansion, Key};

const PADS: [(&str, u8); 2] = [("inner", 0x36), ("outer", 0x5c)];

/// One of the two pads, for one hash function.
struct Pad {
    name: String,
    /// The key's part of the pad, if the key had to be hashed to fit.
    of_hashed_key: Option<Vec<u8>>,
    state: Vec<u8>,
}

fn pads<D>(key: &[u8], hash: &str, state_bytes: usize) -> [Pad; 2]
where
    D: Digest + BlockSizeUser + SerializableState,
{
    let hashed = (key.len() > D::block_size()).then(|| D::digest(key).to_vec());
    PADS.map(|(side, mask)| {
        let masked = Vec::from_iter(hashed.as_deref().unwrap_or(key).iter().map(|it| it ^ mask));
        let mut block = masked.clone();
        block.resize(D::block_size(), mask);
        Pad {
            name: format!("HMAC-{hash}'s {side} pad"),
            of_hashed_key: hashed.is_some().then_some(masked),
            // A serialised hasher starts with the words of its state, in little-endian order.
            state: D::new_with_prefix(block).serialize()[..state_bytes].to_vec(),
        }
    })
}

fn all_pads(key: &[u8]) -> impl Iterator<Item = Pad> {
    let by_hash = [
        pads::<Sha256>(key, "SHA-256", 32),
        pads::<Sha512>(key, "SHA-512", 64),
        pads::<Sha384>(key, "SHA-384", 64),
        pads::<Sha224>(key, "SHA-224", 32),
        pads::<Sha1>(key, "SHA-1", 20),
        pads::<Md5>(key, "MD5", 16),
    ];
    by_hash.into_iter().flatten()
}

/// The pads of a key that is longer than a block. Those of a shorter key are that key under a
/// constant XOR, and are found as such.
pub struct Pads;

impl Expansion for Pads {
    fn material(&self) -> &'static str {
        "hmac-pad"
    }

    fn expand(&self, key: Key) -> Vec<Expanded> {
        let expand = |pad: Pad| Some(Expanded::new(pad.name, pad.of_hashed_key?));
        let mut pads = Vec::from_iter(all_pads(key.bytes).filter_map(expand));
        // The hash is then the real key. If no MAC is known to take it, it is only a hash.
        if key.used_as.contains("MAC") {
            let unmasked =
                |pad: &Expanded| Vec::from_iter(pad.bytes.iter().map(|it| it ^ PADS[0].1));
            let hashes = Vec::from_iter(pads.iter().step_by(PADS.len()).map(unmasked));
            let description = "the hash that HMAC takes in place of a long key";
            pads.extend(hashes.into_iter().map(|it| Expanded::new(description, it)));
        }
        pads
    }
}

pub struct States;

impl Expansion for States {
    fn material(&self) -> &'static str {
        "hmac-state"
    }

    fn expand(&self, key: Key) -> Vec<Expanded> {
        let expand =
            |pad: Pad| Expanded::new(format!("the hash state after {}", pad.name), pad.state);
        all_pads(key.bytes).map(expand).collect()
    }
}

//! What Ed25519 makes of its seed: the scalar that signs, and the prefix from which nonces come.
//! They are the two halves of the seed's SHA-512, and either lets one forge signatures.

use num_bigint::BigUint;
use sha2::{Digest, Sha512};

use super::{Expanded, Expansion, Key};
use crate::value::Caveat;

const SEED_BYTES: usize = 32;
/// The order of the curve's group is 2^252 plus this.
const ORDER_LOW_BITS: u128 = 0x14def9dea2f79cd65812631a5cf5d3ed;

pub struct Scalar;

impl Expansion for Scalar {
    fn material(&self) -> &'static str {
        "ed25519-scalar"
    }

    fn expand(&self, key: Key) -> Vec<Expanded> {
        // Many libraries keep the public key after the seed.
        if ![SEED_BYTES, 2 * SEED_BYTES].contains(&key.bytes.len()) {
            return Vec::new();
        }
        let hash = Sha512::digest(&key.bytes[..SEED_BYTES]);
        let mut scalar = hash[..32].to_vec();
        scalar[0] &= 0xf8;
        scalar[31] = scalar[31] & 0x7f | 0x40;
        let order = (BigUint::from(1u8) << 252u8) + ORDER_LOW_BITS;
        let reduced = (BigUint::from_bytes_le(&scalar) % order).to_bytes_le();

        // Any 32 bytes may be a seed, but a program may also just have hashed them. So unless the key
        // is known to be a seed, a piece must have a byte that the hash does not have.
        let is_seed = key.used_as.to_lowercase().contains("ed25519");
        let of_scalar = |bytes: Vec<u8>| Expanded {
            caveat: match is_seed {
                true => Caveat::None,
                false => Caveat::MustInclude(distinct_offsets(&bytes, &hash)),
            },
            ..Expanded::new("the Ed25519 scalar", bytes)
        };
        let prefix = is_seed.then(|| Expanded::new("Ed25519's nonce prefix", &hash[32..]));
        [of_scalar(scalar), of_scalar(reduced)]
            .into_iter()
            .chain(prefix)
            .collect()
    }

    fn is_number(&self) -> bool {
        true
    }
}

fn distinct_offsets(bytes: &[u8], hash: &[u8]) -> Vec<usize> {
    (0..bytes.len())
        .filter(|&at| bytes[at] != hash[at])
        .collect()
}

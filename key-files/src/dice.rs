//! Pseudorandom bytes for a twin's keys. They are the same on every host.

use sha2::{Digest, Sha256};

pub struct Dice {
    prefix: Sha256,
    blocks: u64,
}

impl Dice {
    pub fn new(seed: u64, key: &[u8]) -> Self {
        let prefix = Sha256::new().chain_update(seed.to_le_bytes());
        Self {
            prefix: prefix.chain_update(key),
            blocks: 0,
        }
    }

    pub fn bytes(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() < length {
            self.blocks += 1;
            let block = self.prefix.clone().chain_update(self.blocks.to_le_bytes());
            bytes.extend(block.finalize());
        }
        bytes.truncate(length);
        bytes
    }

    /// Gives bytes that differ from `old` in every run of four bits, and so in every digit of hex,
    /// Bech32 and base64.
    pub fn unlike(&mut self, old: &[u8]) -> Vec<u8> {
        let pairs = old.iter().zip(self.bytes(old.len()));
        pairs.map(|(byte, die)| byte ^ (die | 0x99)).collect()
    }
}

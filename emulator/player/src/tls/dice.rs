//! The random bytes of one session, which depend only on the seed and on the session's number.

use std::sync::atomic::{AtomicU64, Ordering};

use rustls::crypto::{GetRandomFailed, SecureRandom};
use sha2::{Digest, Sha256};

#[derive(Debug)]
pub struct Dice {
    seed: u64,
    session: u64,
    blocks_drawn: AtomicU64,
}

impl Dice {
    pub fn new(seed: u64, session: u64) -> Self {
        Self {
            seed,
            session,
            blocks_drawn: AtomicU64::new(0),
        }
    }

    pub fn roll<const BYTES: usize>(&self) -> [u8; BYTES] {
        let mut bytes = [0; BYTES];
        self.roll_into(&mut bytes);
        bytes
    }

    fn roll_into(&self, bytes: &mut [u8]) {
        for chunk in bytes.chunks_mut(Sha256::output_size()) {
            let number = self.blocks_drawn.fetch_add(1, Ordering::Relaxed);
            let input = [self.seed, self.session, number].map(u64::to_le_bytes);
            let block = Sha256::new_with_prefix("tls").chain_update(input.as_flattened());
            chunk.copy_from_slice(&block.finalize()[..chunk.len()]);
        }
    }
}

impl SecureRandom for Dice {
    fn fill(&self, bytes: &mut [u8]) -> Result<(), GetRandomFailed> {
        self.roll_into(bytes);
        Ok(())
    }
}

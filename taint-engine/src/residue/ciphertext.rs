//! Keeps a ciphertext that enters with tags from counting as a copy of the secret.
//!
//! A secret that is sent through TLS has its tags on the ciphertext. One in 256 of those bytes equals
//! the secret's own, and `chance` cannot always tell that from a real character. But the ciphertext is
//! known, so a short hit is dropped if the bytes around it are that ciphertext's too.

use std::collections::HashSet;

use super::Area;
use super::hit::Hit;
use crate::tag::union;

const WINDOW: usize = 8;
/// At least as many bytes of a window must lie outside the hit.
const MAX_HIT_BYTES: usize = WINDOW / 2;
/// This bounds the host's memory. Further ciphertext is left to `chance`.
const MAX_WINDOWS: usize = 1 << 21;

#[derive(Default)]
pub struct Ciphertext(HashSet<u64>);

impl Ciphertext {
    pub fn add(&mut self, bytes: &[u8], tags: &[u8]) {
        let windows = bytes.windows(WINDOW).zip(tags.windows(WINDOW));
        let tainted = windows.filter(|(_, tags)| union(tags) != 0);
        let room = MAX_WINDOWS - self.0.len();
        (self.0).extend(tainted.take(room).map(|(bytes, _)| number(bytes)));
    }

    pub fn drop_hits(&self, hits: &mut Vec<Hit>, area: &Area) {
        if self.0.is_empty() {
            return;
        }
        // GCM reverses each block in order to hash it.
        let is_known = |it: u64| self.0.contains(&it) || self.0.contains(&it.swap_bytes());
        hits.retain(|Hit { span, .. }| {
            let around = span.end.saturating_sub(WINDOW)..area.bytes.len().min(span.start + WINDOW);
            span.len() > MAX_HIT_BYTES
                || !area.bytes[around].windows(WINDOW).map(number).any(is_known)
        });
    }
}

fn number(window: &[u8]) -> u64 {
    u64::from_le_bytes(window.try_into().expect("it is a window"))
}

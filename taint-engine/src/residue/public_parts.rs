//! Keeps the public parts of a key file, such as its labels and its modulus, from counting as residue.
//!
//! Those parts carry no taint. So a copy of the file is whole although it has clean gaps, and bytes
//! that spell only such parts reveal nothing, even if excess taint has reached them.

use linger_records::Decoded;

use super::Area;
use super::hit::{Hit, HitKind};
use super::spelling::Spelling;

/// A copy of this many public bytes may go on to match a few secret ones by chance, as when a public
/// key has the same header and modulus as the private one.
const LONG_PUBLIC_BYTES: usize = 8;
const CHANCE_SECRET_BYTES: usize = 3;

/// Has only the ranges of a [`Decoded`].
#[derive(Clone, Default)]
pub struct PublicParts(Decoded);

impl PublicParts {
    pub fn of(decoded: &Decoded) -> Self {
        Self(Decoded {
            public_positions: decoded.public_positions.clone(),
            ciphertext_positions: decoded.ciphertext_positions.clone(),
            ..Decoded::default()
        })
    }

    fn is_empty(&self) -> bool {
        self.0.public_positions.is_empty() && self.0.ciphertext_positions.is_empty()
    }

    /// Whether this symbol spells a public byte, and so may well be clean.
    pub fn excuses(&self, spelling: &Spelling, index: usize) -> bool {
        let mut positions = spelling.positions(index);
        !self.is_empty() && positions.any(|position| self.0.is_public(position as u32))
    }

    /// Whether a copy of the bytes at `positions` would reveal nothing.
    pub fn has_all(&self, mut positions: impl Iterator<Item = u32>) -> bool {
        !self.is_empty() && positions.all(|position| self.0.is_harmless(position))
    }

    pub fn drop_harmless(&self, hits: &mut Vec<Hit>) {
        if self.is_empty() {
            return;
        }
        hits.retain(|hit| {
            let secret = hit.positions().filter(|&at| !self.0.is_harmless(at as u32));
            let secret_bytes = secret.take(CHANCE_SECRET_BYTES + 1).count();
            let is_mostly_public = hit.positions().len() - secret_bytes >= LONG_PUBLIC_BYTES;
            secret_bytes
                > if is_mostly_public {
                    CHANCE_SECRET_BYTES
                } else {
                    0
                }
        });
    }

    /// Joins the hits that have only the right public bytes between them, such as the lines of a PEM
    /// file. `hits` must be sorted and free of overlaps.
    pub fn join_over_gaps(&self, hits: &mut Vec<Hit>, area: &Area) {
        if self.is_empty() {
            return;
        }
        hits.dedup_by(|next, hit| {
            let are_pieces = [hit.kind, next.kind] == [HitKind::Taint; 2]
                && std::ptr::eq(hit.spelling, next.spelling)
                && hit.indices.end < next.indices.start;
            let is_joined = are_pieces && self.end_of_gap(hit, next, area) == Some(next.span.start);
            if is_joined {
                (hit.span.end, hit.indices.end) = (next.span.end, next.indices.end);
            }
            is_joined
        });
    }

    /// Matches the symbols between two hits, if they are all public.
    fn end_of_gap(&self, hit: &Hit, next: &Hit, area: &Area) -> Option<usize> {
        (hit.indices.end..next.indices.start).try_fold(hit.span.end, |at, index| {
            let length = hit.spelling.match_start(&area.bytes[at..], index)?;
            self.excuses(hit.spelling, index).then_some(at + length)
        })
    }

    /// A public byte is not exposed by itself, but the file is exposed whole once all the rest is.
    pub fn correct_exposure(&self, exposed: &mut [bool]) {
        if self.is_empty() {
            return;
        }
        let is_harmless = |position| self.0.is_harmless(position);
        let mut secret = (0..).zip(&*exposed).filter(|(at, _)| !is_harmless(*at));
        let is_whole = exposed.contains(&true) && secret.all(|(_, &flag)| flag);
        for (_, flag) in (0..).zip(exposed).filter(|(at, _)| is_harmless(*at)) {
            *flag = is_whole;
        }
    }
}

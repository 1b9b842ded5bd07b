//! The rules that find pieces of values in memory. Each has its own bound on a false match.

mod limbs;
mod runs;
mod tagged;

use std::ops::Range;

pub use limbs::Limbs;
pub use runs::Runs;
pub use tagged::Tagged;

use crate::evidence::UNTAINTED_EXTRA_BITS;
use crate::hit::Hit;
use crate::value::{Caveat, Value};

/// One search gives at most this many hits, so that a guest cannot fill the host's memory.
pub const MAX_HITS: usize = 1 << 20;

/// What a rule reads, and where it puts its hits.
pub struct Search<'a> {
    pub values: &'a [Value],
    /// The address of the first byte, which says where words begin.
    pub address: u64,
    pub bytes: &'a [u8],
    pub tags: &'a [u8],
    pub hits: Vec<Hit>,
}

impl Search<'_> {
    pub fn is_full(&self) -> bool {
        self.hits.len() >= MAX_HITS
    }

    /// Gives the offsets in `range` at which a whole, aligned word of this size lies.
    pub fn aligned(
        &self,
        range: &Range<usize>,
        size: usize,
    ) -> impl Iterator<Item = usize> + use<> {
        let lead = (self.address as usize + range.start).wrapping_neg() % size;
        (range.start + lead..(range.end + 1).saturating_sub(size)).step_by(size)
    }

    /// Keeps a hit if its evidence is enough, and tells whether it did. `spare_bits` is its
    /// evidence minus what the rule asks of a tainted piece.
    pub fn offer(&mut self, hit: Hit, spare_bits: i64) -> bool {
        let value = &self.values[hit.value];
        let tainted = self.tags[hit.span.clone()].iter().filter(|&&tag| tag != 0);
        // Limbs have clean zeros above them, and a decoder may leave a number's first bytes clean.
        let is_tainted = 8 * tainted.count() >= hit.span.len();
        let counts = match is_tainted {
            true => spare_bits >= 0,
            false => {
                value.is_searched
                    && !value.existing.contains(&hit.layout.kind())
                    && spare_bits >= UNTAINTED_EXTRA_BITS.into()
            }
        };
        let is_distinct = match &value.caveat {
            Caveat::MustInclude(offsets) => {
                (offsets.iter()).any(|at| hit.sources.iter().any(|it| it.contains(at)))
            }
            _ => true,
        };
        let keeps = counts && is_distinct && !self.is_full();
        self.hits.extend(keeps.then_some(hit));
        keeps
    }
}

#[inline]
fn word_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(*bytes[at..].first_chunk().expect("the caller leaves room"))
}

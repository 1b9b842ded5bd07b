//! Limits how many hits one scan collects, so that a guest cannot exhaust the host's memory.

use std::ops::Range;

use super::hit::Hit;

/// A scan stops after this many hits.
pub const MAX_PIECES: usize = 1 << 20;
/// A scan stops once its hits cover more than this many bytes.
pub const MAX_READABLE_BYTES: usize = 400 << 20;

/// Counts hits and their bytes. The hits must come in the order in which the scan finds them.
#[derive(Default)]
pub struct Quota {
    pieces: usize,
    bytes: usize,
    /// Bytes before this offset have been counted, so overlapping hits do not count them twice.
    end: usize,
}

impl Quota {
    pub fn is_spent_by(hits: &[Hit]) -> bool {
        let mut quota = Self::default();
        hits.iter().for_each(|it| quota.count(&it.span));
        quota.is_spent()
    }

    pub fn count(&mut self, span: &Range<usize>) {
        self.pieces += 1;
        self.bytes += span.end.saturating_sub(span.start.max(self.end));
        self.end = self.end.max(span.end);
    }

    pub fn is_spent(&self) -> bool {
        self.pieces >= MAX_PIECES || self.bytes > MAX_READABLE_BYTES
    }
}

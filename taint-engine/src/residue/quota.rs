//! Bounds what one search of an area collects, and with it the host's memory.

use std::ops::Range;

use super::reading::Reading;

pub const MAX_PIECES: usize = 1 << 20;
pub const MAX_READABLE_BYTES: usize = 400 << 20;

/// Counts readings in the order in which a scan finds them.
#[derive(Default)]
pub struct Quota {
    pieces: usize,
    bytes: usize,
    /// Bytes before this have been counted.
    end: usize,
}

impl Quota {
    pub fn is_spent_by(readings: &[Reading]) -> bool {
        let mut quota = Self::default();
        readings.iter().for_each(|it| quota.count(&it.span));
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

//! Turns a script's texts into tagged bytes.
//!
//! A text has a mark on each byte that spells part of a secret. In `pw={{pw}}`, for example, the
//! fourth byte is marked as position 0 of `pw`, and so gets that position's tag.

use std::ops::Range;

use linger_scenario_format::script::{Mark, Text};
use linger_taint_engine::offset::Offset;
use linger_taint_engine::tag;

use crate::Tagged;

/// Tags the bytes of the one secret that this play tracks. Other secrets stay untainted.
#[derive(Clone, Copy)]
pub struct Tagger {
    pub tracked: Option<usize>,
}

impl Tagger {
    /// Returns the tag and the offset of a marked byte, unless it belongs to another secret.
    pub fn mark(self, mark: &Mark) -> Option<(u8, Offset)> {
        (self.tracked == Some(mark.secret)).then(|| {
            let tag = tag::of_positions(mark.positions.clone());
            (tag, Offset::at(mark.positions.start).for_tag(tag))
        })
    }

    pub fn text(self, text: &Text) -> Tagged {
        let mut tagged = Tagged::clean(&text.bytes);
        for mark in &text.marks {
            if let Some((tag, offset)) = self.mark(mark) {
                tagged.tags[mark.at] |= tag;
                tagged.offsets[mark.at] = offset;
            }
        }
        tagged
    }
}

impl Tagged {
    pub(crate) fn clean(bytes: &[u8]) -> Self {
        Self {
            bytes: bytes.to_vec(),
            tags: vec![0; bytes.len()],
            offsets: vec![Offset::UNKNOWN; bytes.len()],
        }
    }

    pub(crate) fn push_clean(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.tags.resize(self.bytes.len(), 0);
        self.offsets.resize(self.bytes.len(), Offset::UNKNOWN);
    }

    pub(crate) fn push(&mut self, other: &Self) {
        self.bytes.extend_from_slice(&other.bytes);
        self.tags.extend_from_slice(&other.tags);
        self.offsets.extend_from_slice(&other.offsets);
    }

    pub(crate) fn part(&self, range: Range<usize>) -> Self {
        Self {
            bytes: self.bytes[range.clone()].to_vec(),
            tags: self.tags[range.clone()].to_vec(),
            offsets: self.offsets[range].to_vec(),
        }
    }
}

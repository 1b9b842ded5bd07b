//! Maps each tainted byte to its [`Offset`] in a long secret.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Location;
use crate::offset::Offset;

/// Offsets are stored for this many bytes at a time, so that a lone byte does not cost a whole page.
const CHUNK: usize = 128;

/// Only chunks in which some offset is known have an entry.
#[derive(Default)]
pub(super) struct OffsetMap(FxHashMap<Location, Box<[Offset; CHUNK]>>);

impl OffsetMap {
    pub fn read(&self, start: Location, offsets: &mut [Offset]) {
        for (chunk, within, part) in by_chunk(start, offsets.len()) {
            match self.0.get(&chunk) {
                Some(known) => offsets[part].copy_from_slice(&known[within]),
                None => offsets[part].fill(Offset::UNKNOWN),
            }
        }
    }

    /// Replaces the offsets of `size` bytes. `new` gets a byte's distance from `start`, and its
    /// present offset.
    pub fn update(&mut self, start: Location, size: usize, new: impl Fn(usize, Offset) -> Offset) {
        let is_unknown = |offset: Offset| offset == Offset::UNKNOWN;
        for (chunk, within, part) in by_chunk(start, size) {
            let stays_unknown = || part.clone().all(|at| is_unknown(new(at, Offset::UNKNOWN)));
            if !self.0.contains_key(&chunk) && stays_unknown() {
                continue;
            }
            let known = (self.0.entry(chunk)).or_insert_with(|| Box::new([Offset::UNKNOWN; CHUNK]));
            for (offset, at) in known[within.clone()].iter_mut().zip(part) {
                *offset = new(at, *offset);
            }
            if is_unknown(known[within.start]) && known.iter().copied().all(is_unknown) {
                self.0.remove(&chunk);
            }
        }
    }
}

/// Yields each chunk that `size` bytes lie in, with their range in it and their range from `start`.
fn by_chunk(
    start: Location,
    size: usize,
) -> impl Iterator<Item = (Location, Range<usize>, Range<usize>)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        (at < size).then_some(())?;
        let mut chunk = start.plus(at);
        let first = chunk.address as usize % CHUNK;
        let count = (CHUNK - first).min(size - at);
        chunk.address -= first as u64;
        at += count;
        Some((chunk, first..first + count, at - count..at))
    })
}

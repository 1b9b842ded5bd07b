//! Finds keys whose values are not known, by the shapes in which algorithms keep them.
//!
//! This needs no symbols, so it also works for code that is inlined or stripped.

use std::ops::Range;

use memchr::memmem;

use crate::memory::Memory;
use crate::schedule;

/// ChaCha's state starts with this, and goes on with the key.
const CHACHA_CONSTANT: &[u8] = b"expand 32-byte k";
const CHACHA_KEY_BYTES: usize = 32;
/// A pad must have at least this much of a key, and as much of the constant after it.
const LEAST_PAD_PART: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    AesSchedule,
    ChaChaState,
    HmacPad,
}

/// A tainted key that its shape has given away.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FoundKey {
    pub value: Vec<u8>,
    pub shape: Shape,
    /// The offset of the key, or of one of its round keys.
    pub offset: usize,
}

impl FoundKey {
    pub fn used_as(&self) -> String {
        match self.shape {
            Shape::AesSchedule => format!("an AES-{} key", 8 * self.value.len()),
            Shape::ChaChaState => "a ChaCha key".into(),
            Shape::HmacPad => "an HMAC key".into(),
        }
    }
}

/// `neighbourhoods` are the tainted stretches with their surroundings.
pub fn find(memory: Memory, neighbourhoods: impl Iterator<Item = Range<usize>>) -> Vec<FoundKey> {
    let (mut found, constant) = (Vec::new(), memmem::Finder::new(CHACHA_CONSTANT));
    for range in neighbourhoods {
        let schedules = schedule::find(memory.bytes, range.clone()).into_iter();
        found.extend(schedules.map(|(value, offset)| FoundKey {
            value,
            shape: Shape::AesSchedule,
            offset,
        }));
        let start = range.start.saturating_sub(CHACHA_CONSTANT.len());
        let states = constant.find_iter(&memory.bytes[start..range.end]);
        found
            .extend(states.filter_map(|at| chacha_key(memory, start + at + CHACHA_CONSTANT.len())));
    }
    found.extend(
        memory
            .stretches
            .iter()
            .filter_map(|it| hmac_key(memory, it)),
    );
    found
}

fn chacha_key(memory: Memory, offset: usize) -> Option<FoundKey> {
    let key = offset..offset + CHACHA_KEY_BYTES;
    (!memory.tags.get(key.clone())?.contains(&0)).then(|| FoundKey {
        value: memory.bytes[key].to_vec(),
        shape: Shape::ChaChaState,
        offset,
    })
}

/// A pad is the tainted key under a constant XOR, and then that constant up to the hash's block size.
fn hmac_key(memory: Memory, stretch: &Range<usize>) -> Option<FoundKey> {
    let mask = *memory
        .bytes
        .get(stretch.end)
        .filter(|it| [0x36, 0x5c].contains(*it))?;
    let filling = memory.bytes[stretch.end..]
        .iter()
        .take(128)
        .take_while(|&&it| it == mask)
        .count();
    let mut lengths = [64usize, 128]
        .into_iter()
        .filter_map(|block| block.checked_sub(filling));
    let length = lengths.find(|it| (LEAST_PAD_PART..=stretch.len()).contains(it))?;
    let offset = stretch.end - length;
    (filling >= LEAST_PAD_PART).then(|| FoundKey {
        value: memory.bytes[offset..stretch.end]
            .iter()
            .map(|it| it ^ mask)
            .collect(),
        shape: Shape::HmacPad,
        offset,
    })
}

//! Caches look-ups whose key is a string literal, so that repeating one takes a few nanoseconds.

use std::sync::OnceLock;

/// This is several times the number of keys that this crate uses.
const SLOTS: usize = 2048;

type Slot<T> = OnceLock<(&'static str, Option<T>)>;

/// A cache that is keyed by the address of a string literal, so a hit never compares text.
pub(super) struct Memo<T>(Box<[Slot<T>]>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self((0..SLOTS).map(|_| OnceLock::new()).collect())
    }
}

impl<T: Copy> Memo<T> {
    pub fn get(&self, key: &'static str, look_up: impl Fn(&str) -> Option<T>) -> Option<T> {
        let first = key.as_ptr().addr();
        for slot in first..first + SLOTS {
            let (known, answer) = self.0[slot % SLOTS].get_or_init(|| (key, look_up(key)));
            if std::ptr::eq(*known, key) {
                return *answer;
            }
        }
        look_up(key)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn hits_and_misses_are_both_looked_up_once() {
        let (memo, look_ups) = (Memo::default(), Cell::new(0));
        // The two keys start at the same address, so they compete for one slot.
        let long = "task_struct.pid";
        let short = &long[..4];
        for (key, answer) in [(long, Some(15)), (short, None)].repeat(2) {
            let look_up = |key: &str| {
                look_ups.update(|count| count + 1);
                key.contains('.').then_some(key.len())
            };
            assert_eq!(memo.get(key, look_up), answer);
        }
        assert_eq!(look_ups.get(), 2);
    }
}

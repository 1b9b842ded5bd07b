//! Bytes that wait in a device until the guest reads them.

use std::collections::VecDeque;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Queued {
    pub byte: u8,
    pub tag: u8,
    /// How many bytes were queued before this one. The flow log uses that as its address.
    pub number: u64,
}

#[derive(Default)]
pub struct Queue {
    waiting: VecDeque<(u8, u8)>,
    /// The number of the first byte that is waiting.
    first_number: u64,
}

impl Queue {
    /// Adds bytes with their tags, and gives the number of the first.
    pub fn push(&mut self, bytes: &[u8], tags: &[u8]) -> u64 {
        let number = self.first_number + self.waiting.len() as u64;
        (self.waiting).extend(bytes.iter().copied().zip(tags.iter().copied()));
        number
    }

    pub fn count(&self) -> usize {
        self.waiting.len()
    }

    pub fn next_byte(&self) -> Option<u8> {
        self.waiting.front().map(|&(byte, _)| byte)
    }

    pub fn pop(&mut self) -> Option<Queued> {
        let ((byte, tag), number) = (self.waiting.pop_front()?, self.first_number);
        self.first_number += 1;
        Some(Queued { byte, tag, number })
    }

    pub fn clear(&mut self) {
        self.first_number += self.waiting.len() as u64;
        self.waiting.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_number_is_used_twice_even_after_a_reset() {
        let mut queue = Queue::default();
        assert_eq!(queue.push(b"ab", &[1, 2]), 0);
        assert_eq!(queue.pop().map(|it| (it.byte, it.tag)), Some((b'a', 1)));
        queue.clear();
        assert_eq!(queue.push(b"c", &[3]), 2);
        assert_eq!(queue.pop().map(|it| it.number), Some(2));
        assert_eq!(queue.pop(), None);
    }
}

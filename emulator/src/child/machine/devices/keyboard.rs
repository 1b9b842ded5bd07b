//! The PS/2 keyboard. The tags of its scancodes wait here, beside QEMU's own queue.

use super::device::Device;
use super::queue::{Queue, Queued};

const EXTENDED_PREFIX: u8 = 0xe0;
/// In a scancode this bit means "released". In QEMU's key numbers it means "extended".
const HIGH_BIT: u8 = 0x80;

#[derive(Default)]
pub struct Keyboard(Queue);

impl Keyboard {
    /// Queues the tag of a key's scancode, and gives its number in the queue.
    pub fn push(&mut self, scancode: u16, is_down: bool, tag: u8) -> u64 {
        let [_, code] = scancode.to_be_bytes();
        let seen_by_guest = if is_down { code } else { code | HIGH_BIT };
        self.0.push(&[seen_by_guest], &[tag])
    }

    /// Gives the tag of a byte that the guest has read from the keyboard.
    ///
    /// The keyboard's answers to commands overtake the keys in the queue. They are clean, and can be
    /// told apart because none of them looks like a key.
    pub fn read(&mut self, byte: u8) -> Queued {
        let is_key = self.0.next_byte() == Some(byte);
        is_key.then(|| self.0.pop()).flatten().unwrap_or_default()
    }

    /// Gives QEMU's number for the key with this make code.
    pub fn qemu_number(&self, scancode: u16) -> u32 {
        match scancode.to_be_bytes() {
            [EXTENDED_PREFIX, code] => (code | HIGH_BIT).into(),
            [_, code] => code.into(),
        }
    }
}

impl Device for Keyboard {
    fn reset(&mut self) {
        self.0.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_to_a_command_does_not_take_the_tag_of_a_key() {
        const ACKNOWLEDGE: u8 = 0xfa;
        let mut keyboard = Keyboard::default();
        keyboard.push(0x1e, true, 15);
        keyboard.push(0x1e, false, 23);
        let tags = [ACKNOWLEDGE, 0x1e, 0x9e].map(|byte| keyboard.read(byte).tag);
        assert_eq!(tags, [0, 15, 23]);
    }
}

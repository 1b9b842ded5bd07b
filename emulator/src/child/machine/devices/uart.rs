//! The receiving side of the serial console's 8250 UART.

use linger_journal::Space;

use super::device::{Device, PortBuffer};

/// The FIFO has 16 bytes. The last byte is the register that is used while the FIFO is off.
const BUFFER_BYTES: usize = 17;

#[derive(Default)]
pub struct Uart {
    pub tags: [u8; BUFFER_BYTES],
}

impl Device for Uart {
    fn port_buffer(&mut self, space: Space) -> Option<PortBuffer<'_>> {
        (space == Space::Uart).then_some(PortBuffer {
            tags: &mut self.tags,
            is_queue: true,
        })
    }

    fn reset(&mut self) {
        self.tags.fill(0);
    }
}

//! The frames on their way to and from the network card.

use linger_player::Tagged;

/// A longer frame could not have crossed an Ethernet, and is cut off.
const MAX_FRAME_BYTES: usize = 1 << 16;

#[derive(Default)]
pub struct Wire {
    /// The frame that the card has been given last.
    pub incoming: Tagged,
    /// What the card has fetched so far, by DMA, of the frame that it sends next.
    outgoing: (Vec<u8>, Vec<u8>),
}

impl Wire {
    /// Returns `None` if the frame would become too long.
    pub fn extend_outgoing(&mut self, bytes: &[u8], tags: &[u8]) -> Option<()> {
        (self.outgoing.0.len() + bytes.len() <= MAX_FRAME_BYTES).then(|| {
            self.outgoing.0.extend_from_slice(bytes);
            self.outgoing.1.extend_from_slice(tags);
        })
    }

    /// Gives the frame's bytes and tags.
    pub fn take_outgoing(&mut self) -> (Vec<u8>, Vec<u8>) {
        std::mem::take(&mut self.outgoing)
    }
}

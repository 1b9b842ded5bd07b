//! The NE2000 network card. Frames pass through memory of its own, which outlasts a reset.

use std::ops::Range;

use linger_journal::Space;
use linger_player::Tagged;
use linger_records::Place;
use linger_taint_engine::offset::Offset;

use super::device::{Device, DeviceMemory, PortBuffer};
use crate::child::machine::ram::Ram;
use crate::child::qemu::Qemu;

const MEMORY_BYTES: usize = 48 * 1024;

pub struct Nic {
    tags: Vec<u8>,
    /// The frame that the card has been given last.
    pub incoming: Tagged,
}

impl Default for Nic {
    fn default() -> Self {
        Self {
            tags: vec![0; MEMORY_BYTES],
            incoming: Tagged::default(),
        }
    }
}

impl Nic {
    pub fn tags(&self, range: Range<usize>) -> &[u8] {
        &self.tags[range]
    }

    /// Follows a write by the card to its own memory, and gives the new tags and offsets in the
    /// secret. `from` is an offset in the incoming frame, or `None` for bytes that the card made
    /// itself, such as a header.
    pub fn stored(&mut self, range: Range<usize>, from: Option<usize>) -> (&[u8], &[Offset]) {
        let tags = &mut self.tags[range];
        match from {
            Some(from) => tags.copy_from_slice(&self.incoming.tags[from..from + tags.len()]),
            None => tags.fill(0),
        }
        (
            tags,
            from.map_or(&[], |from| &self.incoming.offsets[from..]),
        )
    }
}

impl Device for Nic {
    fn for_each_memory(&self, qemu: Qemu, _: &Ram, visit: &mut dyn FnMut(DeviceMemory)) {
        visit(DeviceMemory {
            place: Place::Nic,
            space: Space::Nic,
            address: 0,
            bytes: &qemu.copy_nic_memory(None),
            tags: &self.tags,
        });
    }

    fn port_buffer(&mut self, space: Space) -> Option<PortBuffer<'_>> {
        (space == Space::Nic).then_some(PortBuffer {
            tags: &mut self.tags,
            is_queue: false,
        })
    }
}

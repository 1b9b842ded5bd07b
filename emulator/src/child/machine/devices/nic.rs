//! The NE2000 network card. Frames pass through memory of its own, which outlasts a reset.

use std::ops::Range;

use linger_journal::Space;
use linger_player::Tagged;
use linger_records::Place;
use linger_scenario_format::NicModel;
use linger_taint_engine::offset::Offset;

use super::device::{Device, DeviceMemory, PortBuffer};
use crate::child::machine::ram::Ram;
use crate::child::qemu::Qemu;

const MEMORY_BYTES: usize = 48 * 1024;

pub struct Nic {
    /// This is empty if the machine has another card.
    tags: Vec<u8>,
}

impl Nic {
    pub fn new(model: NicModel) -> Self {
        let size = if model == NicModel::Ne2000 {
            MEMORY_BYTES
        } else {
            0
        };
        Self {
            tags: vec![0; size],
        }
    }

    pub fn tags(&self, range: Range<usize>) -> &[u8] {
        &self.tags[range]
    }

    /// Follows a write by the card to its own memory, and gives the new tags and offsets in the
    /// secret. `from` is an offset in the incoming frame, or `None` for bytes that the card made
    /// itself, such as a header.
    pub fn stored<'a>(
        &'a mut self,
        range: Range<usize>,
        from: Option<usize>,
        incoming: &'a Tagged,
    ) -> (&'a [u8], &'a [Offset]) {
        let tags = &mut self.tags[range];
        match from {
            Some(from) => tags.copy_from_slice(&incoming.tags[from..from + tags.len()]),
            None => tags.fill(0),
        }
        (tags, from.map_or(&[], |from| &incoming.offsets[from..]))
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

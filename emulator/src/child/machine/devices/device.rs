//! The interface that every device has.

use std::io::{self, Read, Write};

use linger_journal::Space;
use linger_records::Place;
use linger_taint_engine::flows::Location;

use crate::child::machine::ram::Ram;
use crate::child::qemu::Qemu;

/// Memory in which a device can keep a secret.
pub struct DeviceMemory<'a> {
    pub place: Place,
    pub space: Space,
    pub address: u64,
    pub bytes: &'a [u8],
    pub tags: &'a [u8],
}

/// The tags of a buffer that the guest reaches with `in` and `out`.
pub struct PortBuffer<'a> {
    pub tags: &'a mut [u8],
    /// Whether reading a byte removes it. The device then refills the place without telling us.
    pub is_queue: bool,
}

/// Each method's default suits a device that lacks the feature.
pub trait Device {
    /// Shows `visit` all the memory that a snapshot must examine.
    fn for_each_memory(&self, _qemu: Qemu, _ram: &Ram, _visit: &mut dyn FnMut(DeviceMemory)) {}

    /// Gives the buffer that `space` stands for, if it is this device's.
    fn port_buffer(&mut self, _space: Space) -> Option<PortBuffer<'_>> {
        None
    }

    /// Gives the location and the tags of memory-mapped bytes within one page, if they are this
    /// device's.
    fn mapped_tags(&self, _physical: u64, _size: usize) -> Option<(Location, &[u8])> {
        None
    }

    /// Takes the tags of a store to such bytes, and ignores a store to any others.
    fn store_mapped(&mut self, _physical: u64, _tags: &[u8]) {}

    /// Forgets what the device loses when the machine is reset.
    fn reset(&mut self) {}

    /// Writes the state that a boot leaves here and not in QEMU. A booted machine has no taint.
    fn save(&self, _to: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    /// Reads exactly what [`Self::save`] has written.
    fn restore(&mut self, _from: &mut dyn Read) -> io::Result<()> {
        Ok(())
    }
}

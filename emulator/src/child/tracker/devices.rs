//! Moves tags between the devices and the rest of the machine by port I/O.

use linger_journal::{AccessPart, DeviceWriter, DiskId, Position, Space};
use linger_taint_engine::cpu::slot;
use linger_taint_engine::flows::{Location, Route};
use linger_taint_engine::offset::Offset;
use linger_taint_engine::tag;

use super::state::Tracker;
use crate::child::machine::{Machine, PAGE};
use crate::child::qemu::CodeSite;

/// Port I/O moves at most this many bytes at once.
const WIDEST_PORT: usize = 4;

/// A transfer between a disk and its drive's buffer.
#[derive(Clone, Copy)]
pub struct DiskTransfer {
    pub disk: DiskId,
    pub offset: u64,
    pub to_disk: bool,
}

impl DiskTransfer {
    /// Gives the source and the destination, where `other` is the end that is not on the disk.
    fn ends(self, other: Location) -> (Location, Location) {
        let on_disk = Space::Disk(self.disk).at(self.offset);
        match self.to_disk {
            true => (other, on_disk),
            false => (on_disk, other),
        }
    }
}

impl Tracker {
    /// Records that a device has written bytes which come from outside the machine.
    pub fn enter(
        &mut self,
        device: DeviceWriter,
        ns: u64,
        to: Location,
        entering: (&[u8], &[Offset]),
    ) {
        if self.is_on {
            self.recorder.journal.enter(device, ns, to, entering);
        }
    }

    /// The running `in` or `out` instruction moves `size` bytes of a device's buffer.
    pub fn port(&mut self, machine: &mut Machine, space: Space, offset: usize, size: usize) {
        if !self.is_on {
            return;
        }
        let mut cpu = machine.cpus.registers(machine.cpus.running());
        let buffer = machine.devices.port_buffer(space);
        let buffer = buffer.expect("QEMU names only buffers that a device has");
        let (in_device, location) = (&mut buffer.tags[offset..][..size], space.at(offset as u64));
        let tags = &mut [0; WIDEST_PORT][..size];
        if cpu.slot(slot::PORT_IS_OUT) == 0 {
            tags.copy_from_slice(in_device);
            if buffer.is_queue {
                in_device.fill(0);
            }
            let is_removed = buffer.is_queue;
            return self.read_port(machine, location, tags, is_removed);
        }
        tags.copy_from_slice(cpu.slot_tags(size));
        cpu.slot_tags(8).fill(0);
        let meets_taint = tag::union(in_device) | tag::union(tags) != 0;
        in_device.copy_from_slice(tags);
        if meets_taint {
            let (position, route) = self.port_instruction(machine);
            let (cpu, parts) = (
                machine.running_cpu_at(position),
                [port_part(location, size)],
            );
            (self.recorder.journal).store(&cpu, route, &parts, tags, false);
        }
    }

    /// Gives the running `in` instruction the tags of the bytes that it reads from `location`.
    pub fn read_port(
        &mut self,
        machine: &mut Machine,
        location: Location,
        tags: &[u8],
        is_removed: bool,
    ) {
        let mut cpu = machine.cpus.registers(machine.cpus.running());
        cpu.slot_tags(tags.len()).copy_from_slice(tags);
        if tag::union(tags) == 0 {
            return;
        }
        (machine.qemu.met_taint)();
        let (position, route) = self.port_instruction(machine);
        let (journal, parts) = (
            &mut self.recorder.journal,
            [port_part(location, tags.len())],
        );
        journal.load(&mut machine.running_cpu_at(position), route, &parts, tags);
        if is_removed {
            journal.erase(location, tags.len(), position.ns);
        }
    }

    /// Takes the tag of the byte that the running `out` instruction sends out of the machine, and
    /// tells whether it was tainted.
    ///
    /// A mixed tag counts too, since the byte may still be readable. In bash, for example, tainted
    /// addresses mix the tags of plain text.
    pub fn take_outgoing_tag(&mut self, machine: &mut Machine) -> bool {
        let mut cpu = machine.cpus.registers(machine.cpus.running());
        std::mem::take(&mut cpu.slot_tags(1)[0]) != 0
    }

    fn port_instruction(&self, machine: &mut Machine) -> (Position, Route) {
        // Port I/O ends its block, so the clock is right, and only the offset in the page is missing.
        let mut position = machine.position(CodeSite::NONE);
        let cpu = machine.cpus.registers(machine.cpus.running());
        position.pc = position.pc & !(PAGE as u64 - 1) | cpu.slot(slot::PORT_PC);
        (
            position,
            self.sites.routes.get(cpu.slot(slot::PORT_ROUTE) as u16),
        )
    }

    /// Moves bytes and tags between a disk and its drive's `buffer`, which port I/O fills and drains.
    /// Returns `None` if they go past the disk's end.
    pub fn pio(
        &mut self,
        machine: &mut Machine,
        transfer: DiskTransfer,
        buffer: &mut [u8],
    ) -> Option<()> {
        let ns = machine.now_ns();
        let drive = machine.devices.drives.drive(transfer.disk);
        let tags = &mut drive.buffer_tags[..buffer.len()];
        if transfer.to_disk {
            drive.disk.write(transfer.offset, buffer, tags)?;
        } else {
            tags.copy_from_slice(drive.disk.read(transfer.offset, buffer)?);
        }
        let in_buffer = Space::DriveBuffer(transfer.disk).at(0);
        if self.is_on {
            let ends = transfer.ends(in_buffer);
            (self.recorder.journal).transfer(DeviceWriter::IdePio, (&machine.ram, ns), ends, tags);
        }
        if transfer.to_disk {
            tags.fill(0);
            self.enter(DeviceWriter::IdePio, ns, in_buffer, (tags, &[]));
        }
        Some(())
    }
}

fn port_part(location: Location, size: usize) -> AccessPart {
    AccessPart {
        location: Some(location),
        vaddr: 0,
        size,
    }
}

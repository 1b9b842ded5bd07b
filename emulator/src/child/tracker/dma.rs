//! Moves bytes and their tags between RAM and a device. Every device's DMA comes through here.

use linger_journal::{DeviceWriter, DiskId, Space};
use linger_taint_engine::tag;

use super::state::Tracker;
use crate::child::machine::{Machine, Ram, Span};

/// What lies at the far end of a transfer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Endpoint {
    Wire,
    Disk(DiskId),
}

#[derive(Clone, Copy)]
pub struct Dma {
    pub endpoint: Endpoint,
    pub offset: u64,
    pub ram: Span,
    pub to_device: bool,
}

impl Tracker {
    /// Returns `None` if the bytes go past the endpoint's end.
    pub fn dma(&mut self, machine: &mut Machine, dma: Dma) -> Option<()> {
        let (ns, span) = (machine.now_ns(), dma.ram);
        let (ram, devices) = (&mut machine.ram, &mut machine.devices);
        let (device, far_end) = match dma.endpoint {
            Endpoint::Wire => (DeviceWriter::VirtioNet, Space::Wire.at(dma.offset)),
            Endpoint::Disk(id) => (devices.drives.controller, Space::Disk(id).at(dma.offset)),
        };
        match (dma.endpoint, dma.to_device) {
            (Endpoint::Disk(id), true) => {
                (devices.drives.drive(id).disk).write(
                    dma.offset,
                    ram.bytes(span),
                    ram.tags(span),
                )?;
            }
            (Endpoint::Disk(id), false) => {
                let tags = devices
                    .drives
                    .disk(id)
                    .read(dma.offset, ram.bytes_mut(span))?;
                ram.set_tags(span, tags);
            }
            (Endpoint::Wire, true) => devices
                .wire
                .extend_outgoing(ram.bytes(span), ram.tags(span))?,
            (Endpoint::Wire, false) => {
                let (frame, start) = (&devices.wire.incoming, dma.offset as usize);
                let part = start..start + span.size();
                ram.bytes_mut(span)
                    .copy_from_slice(frame.bytes.get(part.clone())?);
                ram.set_tags(span, &frame.tags[part.clone()]);
                self.enter(
                    device,
                    ns,
                    far_end,
                    (&frame.tags[part.clone()], &frame.offsets[part]),
                );
            }
        }
        if let Some(in_ram) = ram.locate(span).filter(|_| self.is_on) {
            let ends = if dma.to_device {
                (in_ram, far_end)
            } else {
                (far_end, in_ram)
            };
            (self.recorder.journal).transfer(device, (ram, ns), ends, ram.tags(span));
            (span.by_page()).for_each(|part| self.recorder.note_erasure(ram, part, ns));
            if dma.endpoint == Endpoint::Wire {
                self.recorder.journal.erase(far_end, span.size(), ns);
            }
        }
        Some(())
    }

    /// A device has read RAM in a way that takes no tags along.
    pub fn read_without_tags(&mut self, ram: &Ram, span: Span) {
        if tag::union(ram.tags(span)) != 0 {
            self.losses
                .add("read of tainted bytes by a device that carries no tags", 1);
        }
    }
}

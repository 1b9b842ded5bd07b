//! The drives, IDE or virtio. QEMU emulates the controller, and the disks' contents are kept here.

use std::io::{self, Read, Write};

use linger_journal::{DeviceWriter, DiskId, Space};
use linger_records::Place;
use linger_scenario_format::DiskModel;

use super::device::{Device, DeviceMemory, PortBuffer};
use super::disk::Disk;
use crate::child::machine::ram::Ram;
use crate::child::qemu::Qemu;
use crate::hardware::MIB;
use crate::job::Hardware;
use crate::protocol;

/// The size of QEMU's buffer for one IDE drive.
const BUFFER_BYTES: usize = 256 * 512 + 4;

pub struct Drive {
    pub disk: Disk,
    /// The tags of the drive's buffer, through which port I/O passes.
    pub buffer_tags: Vec<u8>,
}

/// The drives, in the order of [`DiskId`].
pub struct Drives {
    all: [Drive; 4],
    archive_offset: u64,
    /// The device that moves their data by DMA.
    pub controller: DeviceWriter,
}

impl Drives {
    pub fn new(hardware: &Hardware) -> io::Result<Self> {
        let mut run_disk = Disk::starting_with(&hardware.module_disk, hardware.run_disk_bytes)?;
        write_clean(&mut run_disk, hardware.run_disk_offset, &hardware.run_disk)
            .ok_or_else(|| io::Error::other("the scenario's files do not fit on the run disk"))?;
        let blank = |mib: u32| Disk::blank(u64::from(mib) * MIB);
        let disks = [
            Disk::from_image(&hardware.root_disk)?,
            run_disk,
            blank(hardware.swap_mib)?,
            blank(hardware.scratch_disk_mib)?,
        ];
        Ok(Self {
            all: disks.map(|disk| Drive {
                disk,
                buffer_tags: vec![0; BUFFER_BYTES],
            }),
            archive_offset: hardware.run_disk_offset,
            controller: match hardware.machine.disk {
                DiskModel::Ide => DeviceWriter::IdeDma,
                DiskModel::Virtio => DeviceWriter::VirtioBlk,
            },
        })
    }

    pub fn disk(&self, id: DiskId) -> &Disk {
        &self.all[id as usize].disk
    }

    pub fn drive(&mut self, id: DiskId) -> &mut Drive {
        &mut self.all[id as usize]
    }
}

fn write_clean(disk: &mut Disk, offset: u64, bytes: &[u8]) -> Option<()> {
    disk.write(offset, bytes, &vec![0; bytes.len()])
}

impl Device for Drives {
    fn for_each_memory(&self, _: Qemu, _: &Ram, visit: &mut dyn FnMut(DeviceMemory)) {
        for id in DiskId::ALL {
            for (address, bytes, tags) in self.disk(id).written() {
                visit(DeviceMemory {
                    place: Place::Disk,
                    space: Space::Disk(id),
                    address,
                    bytes,
                    tags,
                });
            }
        }
    }

    fn port_buffer(&mut self, space: Space) -> Option<PortBuffer<'_>> {
        let Space::DriveBuffer(id) = space else {
            return None;
        };
        Some(PortBuffer {
            tags: &mut self.drive(id).buffer_tags,
            is_queue: true,
        })
    }

    fn reset(&mut self) {
        (self.all.iter_mut()).for_each(|drive| drive.buffer_tags.fill(0));
    }

    fn save(&self, to: &mut dyn Write) -> io::Result<()> {
        DiskId::ALL.iter().try_for_each(|&id| {
            let mut written = self.disk(id).copy_written();
            // Each play brings its own archive.
            written.retain(|(offset, _)| id != DiskId::Run || *offset < self.archive_offset);
            protocol::send(to, &written)
        })
    }

    fn restore(&mut self, from: &mut dyn Read) -> io::Result<()> {
        for id in DiskId::ALL {
            for (offset, bytes) in protocol::receive::<Vec<(u64, Vec<u8>)>>(from)? {
                write_clean(&mut self.drive(id).disk, offset, &bytes)
                    .ok_or_else(|| io::Error::other("a disk is smaller than it was"))?;
            }
        }
        Ok(())
    }
}

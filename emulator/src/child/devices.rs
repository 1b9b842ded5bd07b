//! The shadows of devices' own memory, and the tags that cross their ports.

use std::collections::VecDeque;
use std::io;

use linger_taint_engine::cpu::{Cpu, slot};

use super::abi::{BUFFER_IDE, BUFFER_NIC, BUFFER_UART};
use super::disk::Disk;
use super::screen::Screen;
use crate::hardware::{MIB, RUN_DISK_BYTES};
use crate::job::Hardware;

const NIC_BYTES: usize = 48 * 1024;
/// The FIFO, and the one register that stands in for it when it is off.
const UART_BYTES: usize = 17;
/// QEMU's buffer for one drive.
const IDE_BYTES: usize = 256 * 512 + 4;
/// The kernel looks for a partition table before this.
const RUN_ARCHIVE_OFFSET: u64 = MIB;

pub const ROOT_DISK: usize = 0;

pub struct Devices {
    pub nic: Vec<u8>,
    /// The tags of the frame that the card is receiving.
    pub incoming: Vec<u8>,
    pub uart: [u8; UART_BYTES],
    /// Scancodes on their way through the keyboard controller, with their tags.
    pub keys: VecDeque<(u8, u8)>,
    /// Bytes for the agent, with their tags.
    pub control: VecDeque<(u8, u8)>,
    pub screen: Screen,
    pub disks: [Disk; 4],
    pub drive_buffers: [Vec<u8>; 4],
}

impl Devices {
    pub fn new(hardware: &Hardware) -> io::Result<Self> {
        let mut run_disk = Disk::blank(RUN_DISK_BYTES)?;
        let archive = &hardware.run_disk;
        run_disk
            .write(RUN_ARCHIVE_OFFSET, archive, &vec![0; archive.len()])
            .ok_or_else(|| io::Error::other("the scenario's files do not fit on the run disk"))?;
        let blank = |mib: u32| Disk::blank(u64::from(mib) * MIB);
        Ok(Self {
            nic: vec![0; NIC_BYTES],
            incoming: Vec::new(),
            uart: [0; UART_BYTES],
            keys: VecDeque::new(),
            control: VecDeque::new(),
            screen: Screen::new(),
            disks: [
                Disk::from_image(&hardware.root_disk)?,
                run_disk,
                blank(hardware.swap_mib)?,
                blank(hardware.scratch_disk_mib)?,
            ],
            drive_buffers: std::array::from_fn(|_| vec![0; IDE_BYTES]),
        })
    }

    /// The running `in` or `out` moves `size` bytes of a buffer.
    pub fn port(&mut self, cpu: &mut Cpu, buffer: u32, offset: usize, size: usize) {
        let tags = match buffer {
            BUFFER_NIC => &mut self.nic[..],
            BUFFER_UART => &mut self.uart[..],
            drive => &mut self.drive_buffers[(drive - BUFFER_IDE) as usize][..],
        };
        let tags = &mut tags[offset..offset + size];
        if cpu.slot(slot::PORT_IS_OUT) != 0 {
            tags.copy_from_slice(cpu.slot_tags(size));
            cpu.slot_tags(8).fill(0);
        } else {
            cpu.slot_tags(size).copy_from_slice(tags);
            // The others are queues, which the device refills without telling us.
            if buffer != BUFFER_NIC {
                tags.fill(0);
            }
        }
    }

    /// `from` is an offset in the incoming frame, or `None` for the card's own bytes.
    pub fn nic_stored(&mut self, offset: usize, from: Option<usize>, size: usize) {
        let tags = &mut self.nic[offset..offset + size];
        match from {
            Some(from) => tags.copy_from_slice(&self.incoming[from..from + size]),
            None => tags.fill(0),
        }
    }

    /// The keyboard's answers to commands overtake keys, but never look like one.
    pub fn key_tag(&mut self, scancode: u8) -> u8 {
        let key = self.keys.pop_front_if(|(next, _)| *next == scancode);
        key.map_or(0, |(_, tag)| tag)
    }

    /// What a reset drops. Memory, the card's and the screen's too, stays as it is.
    pub fn reset(&mut self) {
        self.uart.fill(0);
        self.keys.clear();
        self.control.clear();
        self.drive_buffers
            .iter_mut()
            .for_each(|buffer| buffer.fill(0));
    }
}

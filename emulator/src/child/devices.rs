//! The shadows of devices' own memory.

use std::collections::VecDeque;
use std::io;

use super::disk::Disk;
use super::screen::Screen;
use crate::hardware::MIB;
use crate::job::Hardware;

const NIC_BYTES: usize = 48 * 1024;
/// The FIFO, and the one register that stands in for it when it is off.
const UART_BYTES: usize = 17;
/// QEMU's buffer for one drive.
const IDE_BYTES: usize = 256 * 512 + 4;

pub const ROOT_DISK: usize = 0;
pub const RUN_DISK: usize = 1;
pub const SWAP_DISK: usize = 2;

/// Bytes that wait for the guest to read them, with their tags.
#[derive(Default)]
pub struct Queue {
    pub waiting: VecDeque<(u8, u8)>,
    /// How many have left.
    pub start: u64,
}

impl Queue {
    pub fn end(&self) -> u64 {
        self.start + self.waiting.len() as u64
    }

    /// With its number.
    pub fn pop(&mut self) -> Option<(u8, u8, u64)> {
        let (byte, tag) = self.waiting.pop_front()?;
        self.start += 1;
        Some((byte, tag, self.start - 1))
    }

    fn clear(&mut self) {
        self.start = self.end();
        self.waiting.clear();
    }
}

pub struct Devices {
    pub nic: Vec<u8>,
    /// The tags of the frame that the card is receiving.
    pub incoming: Vec<u8>,
    pub uart: [u8; UART_BYTES],
    /// Scancodes on their way through the keyboard controller.
    pub keys: Queue,
    /// Bytes for the agent.
    pub control: Queue,
    pub screen: Screen,
    pub disks: [Disk; 4],
    pub drive_buffers: [Vec<u8>; 4],
}

impl Devices {
    pub fn new(hardware: &Hardware) -> io::Result<Self> {
        let mut run_disk = Disk::blank(hardware.run_disk_bytes)?;
        let archive = &hardware.run_disk;
        run_disk
            .write(hardware.run_disk_offset, archive, &vec![0; archive.len()])
            .ok_or_else(|| io::Error::other("the scenario's files do not fit on the run disk"))?;
        let blank = |mib: u32| Disk::blank(u64::from(mib) * MIB);
        Ok(Self {
            nic: vec![0; NIC_BYTES],
            incoming: Vec::new(),
            uart: [0; UART_BYTES],
            keys: Queue::default(),
            control: Queue::default(),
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

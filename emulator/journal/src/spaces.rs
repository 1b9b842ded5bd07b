//! Translates between the parts of the machine and the numbers that the engine's log uses for them.

use linger_introspection::ContextId;
use linger_records::{Medium, Region};
use linger_taint_engine::flows::{Author, Location};

use crate::stopped::CpuIndex;

/// Linux's driver keeps two outgoing frames at the start of the card's memory, and the receive ring
/// after them.
const NIC_RING_START: u64 = 0x4000 + 12 * 256;

/// The guest's disks, in the order in which they are attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiskId {
    Root,
    /// Carries the scenario's files into the guest.
    Run,
    Swap,
    Scratch,
}

impl DiskId {
    pub const ALL: [Self; 4] = [Self::Root, Self::Run, Self::Swap, Self::Scratch];

    /// The guest has this disk as `/dev/linger-NAME`.
    pub fn name(self) -> String {
        self.region().name().to_owned()
    }

    fn region(self) -> Region {
        match self {
            Self::Root => Region::RootDisk,
            Self::Run => Region::RunDisk,
            Self::Swap => Region::Swap,
            Self::Scratch => Region::ScratchDisk,
        }
    }
}

/// An address space that can hold tainted bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Addresses are physical.
    Ram,
    Nic,
    /// Addresses are physical, within the VGA text window.
    ScreenText,
    Framebuffer,
    Uart,
    /// A byte's address is the number of bytes that were queued before it.
    Keyboard,
    /// The agent's queue, addressed as the keyboard's is.
    Agent,
    /// The imaginary source of a secret that a program declares. Addresses are offsets in the secret.
    Birth,
    /// Addresses are offsets in the frame that a network card is moving by DMA.
    Wire,
    Disk(DiskId),
    /// The buffer of an IDE drive, through which port I/O passes.
    DriveBuffer(DiskId),
    /// Addresses are offsets in QEMU's state of that CPU.
    Registers(CpuIndex),
}

const FIRST_DISK: u8 = 9;
const FIRST_DRIVE_BUFFER: u8 = FIRST_DISK + DiskId::ALL.len() as u8;
const FIRST_CPU: u8 = FIRST_DRIVE_BUFFER + DiskId::ALL.len() as u8;

impl Space {
    pub fn at(self, address: u64) -> Location {
        let space = match self {
            Self::Ram => 0,
            Self::Nic => 1,
            Self::ScreenText => 2,
            Self::Framebuffer => 3,
            Self::Uart => 4,
            Self::Keyboard => 5,
            Self::Agent => 6,
            Self::Birth => 7,
            Self::Wire => 8,
            Self::Disk(disk) => FIRST_DISK + disk as u8,
            Self::DriveBuffer(disk) => FIRST_DRIVE_BUFFER + disk as u8,
            Self::Registers(cpu) => FIRST_CPU + cpu.0,
        };
        Location { space, address }
    }

    /// The inverse of [`Self::at`].
    pub fn of(location: Location) -> Self {
        let disk = |first: u8| DiskId::ALL[usize::from(location.space - first)];
        match location.space {
            0 => Self::Ram,
            1 => Self::Nic,
            2 => Self::ScreenText,
            3 => Self::Framebuffer,
            4 => Self::Uart,
            5 => Self::Keyboard,
            6 => Self::Agent,
            7 => Self::Birth,
            8 => Self::Wire,
            FIRST_DISK..FIRST_DRIVE_BUFFER => Self::Disk(disk(FIRST_DISK)),
            FIRST_DRIVE_BUFFER..FIRST_CPU => Self::DriveBuffer(disk(FIRST_DRIVE_BUFFER)),
            FIRST_CPU.. => Self::Registers(CpuIndex(location.space - FIRST_CPU)),
        }
    }

    pub fn medium(self) -> Medium {
        match self {
            Self::Ram => Medium::Ram,
            Self::Registers(_) => Medium::Register,
            Self::Nic | Self::Wire => Medium::Nic,
            Self::ScreenText | Self::Framebuffer => Medium::Vga,
            Self::Uart => Medium::Serial,
            Self::Keyboard => Medium::Keyboard,
            Self::Agent => Medium::Agent,
            Self::Birth => Medium::Program,
            Self::Disk(_) | Self::DriveBuffer(_) => Medium::Disk,
        }
    }

    /// Gives the region of an address in a device. The regions of RAM come from introspection.
    pub fn device_region(self, address: u64) -> Option<Region> {
        Some(match self {
            Self::Ram | Self::Registers(_) | Self::Keyboard | Self::Agent | Self::Birth => {
                return None;
            }
            Self::Nic if address < NIC_RING_START => Region::TxBuffer,
            Self::Nic => Region::RxRing,
            Self::Wire => Region::Wire,
            Self::ScreenText => Region::Text,
            Self::Framebuffer => Region::Framebuffer,
            Self::Uart => Region::RxFifo,
            Self::Disk(disk) => disk.region(),
            Self::DriveBuffer(_) => Region::DriveBuffer,
        })
    }
}

/// Something other than a CPU that writes tainted bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceWriter {
    Ne2000,
    Keyboard,
    Uart,
    Agent,
    IdeDma,
    IdePio,
    VirtioBlk,
    VirtioNet,
    /// A scenario's `[on_disk]` table.
    OnDisk,
    /// A program's call of `linger_taint`.
    Birth,
    /// The guest's computation of a key, which is followed from its result on.
    Computation,
}

/// The names that the store keeps, in the order of [`DeviceWriter`].
const DEVICE_NAMES: [&str; 11] = [
    "ne2000",
    "keyboard",
    "uart",
    "agent",
    "ide-dma",
    "ide-pio",
    "virtio-blk",
    "virtio-net",
    "on_disk",
    "linger_taint",
    "computation",
];

/// The meaning of an [`Author`]. The lowest numbers are devices, and the others are code.
pub(crate) enum Actor {
    Device(&'static str),
    Code(ContextId),
}

impl Actor {
    pub fn of(author: Author) -> Self {
        match DEVICE_NAMES.get(author as usize) {
            Some(name) => Self::Device(name),
            None => Self::Code(author - DEVICE_NAMES.len() as Author),
        }
    }
}

pub(crate) fn code_author(context: ContextId) -> Author {
    context + DEVICE_NAMES.len() as Author
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_stands_for_one_space() {
        for space in 0..=u8::MAX {
            let location = Location { space, address: 7 };
            assert_eq!(Space::of(location).at(7), location);
        }
    }
}

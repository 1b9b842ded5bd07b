//! The names that the flow log knows the machine's parts by.

use linger_introspection::ContextId;
use linger_records::{Medium, Region};
use linger_taint_engine::flows::{Author, Location};

/// Linux's driver keeps two frames to send at the start of the card's memory, and the ring after.
const NIC_RING_START: u64 = 0x4000 + 12 * 256;
const DISK_NAMES: [Region; 4] = [
    Region::RootDisk,
    Region::RunDisk,
    Region::Swap,
    Region::ScratchDisk,
];

/// Something that holds tainted bytes, with addresses of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Ram,
    /// By offset from `env`.
    Registers,
    Nic,
    /// By physical address.
    ScreenText,
    Framebuffer,
    Uart,
    /// By a count of all that has been queued.
    Keyboard,
    /// The same.
    Agent,
    /// Where a secret that is born in the guest comes from, by its own offsets.
    Birth,
    Disk(usize),
    DriveBuffer(usize),
}

impl Space {
    const SINGLE: [Self; 9] = [
        Self::Ram,
        Self::Registers,
        Self::Nic,
        Self::ScreenText,
        Self::Framebuffer,
        Self::Uart,
        Self::Keyboard,
        Self::Agent,
        Self::Birth,
    ];

    fn all() -> impl Iterator<Item = Self> {
        let disks = (0..DISK_NAMES.len()).flat_map(|n| [Self::Disk(n), Self::DriveBuffer(n)]);
        Self::SINGLE.into_iter().chain(disks)
    }

    pub fn at(self, address: u64) -> Location {
        let space = Self::all().position(|space| space == self);
        let space = space.expect("the machine has four disks") as u8;
        Location { space, address }
    }

    pub fn of(location: Location) -> Self {
        let space = Self::all().nth(location.space.into());
        space.expect("`at` made the location")
    }

    pub fn medium(self) -> Medium {
        match self {
            Self::Ram => Medium::Ram,
            Self::Registers => Medium::Register,
            Self::Nic => Medium::Nic,
            Self::ScreenText | Self::Framebuffer => Medium::Vga,
            Self::Uart => Medium::Serial,
            Self::Keyboard => Medium::Keyboard,
            Self::Agent => Medium::Agent,
            Self::Birth => Medium::Program,
            Self::Disk(_) | Self::DriveBuffer(_) => Medium::Disk,
        }
    }

    /// Where that is plain from the hardware.
    pub fn region(self, address: u64) -> Option<Region> {
        Some(match self {
            Self::Ram | Self::Registers | Self::Keyboard | Self::Agent | Self::Birth => {
                return None;
            }
            Self::Nic if address < NIC_RING_START => Region::TxBuffer,
            Self::Nic => Region::RxRing,
            Self::ScreenText => Region::Text,
            Self::Framebuffer => Region::Framebuffer,
            Self::Uart => Region::RxFifo,
            Self::Disk(disk) => DISK_NAMES[disk].clone(),
            Self::DriveBuffer(_) => Region::DriveBuffer,
        })
    }
}

/// A writer that is not the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Ne2000,
    Keyboard,
    Uart,
    Agent,
    IdeDma,
    IdePio,
    OnDisk,
    Birth,
}

/// In the order of [`Device`].
const DEVICE_NAMES: [&str; 8] = [
    "ne2000",
    "keyboard",
    "uart",
    "agent",
    "ide-dma",
    "ide-pio",
    "on_disk",
    "linger_taint",
];

/// What an [`Author`] stands for.
pub enum Actor {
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

pub fn code_author(context: ContextId) -> Author {
    context + DEVICE_NAMES.len() as Author
}

//! The parts of a machine that the caller provides: its memory, its disks and its CPU's state.

use std::fmt;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

pub(crate) const PAGE_SIZE: u64 = 4096;

macro_rules! address {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        impl $name {
            /// The start of the 4 KiB page that holds this address.
            pub fn page(self) -> Self {
                Self(self.0 & !(PAGE_SIZE - 1))
            }

            pub fn page_offset(self) -> u64 {
                self.0 & (PAGE_SIZE - 1)
            }
        }

        // Addresses come from the guest, so their arithmetic wraps, as the guest's own does.
        impl Add<u64> for $name {
            type Output = Self;
            fn add(self, bytes: u64) -> Self {
                Self(self.0.wrapping_add(bytes))
            }
        }

        impl Sub<u64> for $name {
            type Output = Self;
            fn sub(self, bytes: u64) -> Self {
                Self(self.0.wrapping_sub(bytes))
            }
        }

        impl Sub for $name {
            type Output = u64;
            fn sub(self, base: Self) -> u64 {
                self.0.wrapping_sub(base.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:#x}", self.0)
            }
        }
    };
}

address!(
    /// An address on the guest's memory bus. Above the PCI hole this is not an offset in RAM.
    PhysAddr
);
address!(
    /// An address in the guest's kernel or in one of its processes.
    VirtAddr
);

impl VirtAddr {
    pub fn is_kernel(self) -> bool {
        self.0 >> 63 == 1
    }
}

/// The guest's RAM.
pub trait PhysicalMemory {
    /// Fills `buffer`, or returns false if any of it is not RAM. No read crosses a 4 KiB page.
    fn read(&self, address: PhysAddr, buffer: &mut [u8]) -> bool;

    /// Most reads are of one word, and a copy of a fixed size is much quicker.
    fn word(&self, address: PhysAddr) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes)
            .then(|| u64::from_le_bytes(bytes))
    }
}

/// One of the guest's disks, with the guest's writes applied.
pub trait Disk {
    /// Fills `buffer`, or returns false if any of it is beyond the disk.
    fn read(&self, offset: u64, buffer: &mut [u8]) -> bool;
}

fn copy_from(bytes: &[u8], offset: u64, buffer: &mut [u8]) -> bool {
    let source = usize::try_from(offset)
        .ok()
        .and_then(|offset| bytes.get(offset..)?.get(..buffer.len()));
    source.map(|s| buffer.copy_from_slice(s)).is_some()
}

impl<T: AsRef<[u8]>> PhysicalMemory for T {
    fn read(&self, address: PhysAddr, buffer: &mut [u8]) -> bool {
        copy_from(self.as_ref(), address.0, buffer)
    }
}

impl<T: AsRef<[u8]>> Disk for T {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> bool {
        copy_from(self.as_ref(), offset, buffer)
    }
}

/// The state of one of the guest's CPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CpuState {
    /// The CPU's number, from 0. Linux numbers them in the same order.
    pub index: u8,
    pub cr3: u64,
    /// The address of the instruction that is being executed.
    pub rip: u64,
    /// The general registers in the order of their encoding: rax, rcx, rdx, rbx, rsp, rbp, rsi,
    /// rdi, and r8 to r15.
    pub registers: [u64; 16],
    /// The privilege level, which is 0 in the kernel and 3 in user mode.
    pub privilege: u8,
    /// Whether the CPU is running the code of a 32-bit program.
    pub is_32_bit: bool,
    pub gs_base: u64,
    pub kernel_gs_base: u64,
}

impl CpuState {
    pub const RAX: usize = 0;
    pub const RCX: usize = 1;
    pub const RDX: usize = 2;
    pub const RSP: usize = 4;
    pub const RBP: usize = 5;
    pub const RSI: usize = 6;
    pub const RDI: usize = 7;
    pub const R14: usize = 14;

    pub fn in_user_mode(&self) -> bool {
        self.privilege == 3
    }

    pub fn pointer_size(&self) -> u64 {
        if self.is_32_bit { 4 } else { 8 }
    }

    /// The address of the top-level page table. The low bits of cr3 hold flags or the PCID.
    pub(crate) fn page_tables(&self) -> PhysAddr {
        PhysAddr(self.cr3).page()
    }

    pub fn stack_pointer(&self) -> VirtAddr {
        VirtAddr(self.registers[Self::RSP])
    }
}

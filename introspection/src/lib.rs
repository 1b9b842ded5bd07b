//! Reads a Linux guest from outside.

mod allocators;
mod bytes;
mod ext4;
mod hotspot;
mod inspector;
mod kernel;
mod linux;
mod machine;
mod owners;
mod paging;
mod saved;
mod symbols;
#[cfg(test)]
mod testing;
mod writers;

pub use allocators::{AllocatorCall, allocator_functions};
pub use inspector::Inspector as Observer; // SHIM
pub use inspector::{Inspector, OpenFile};
pub use kernel::{Btf, Field, Kernel};
pub use linux::kefence::{KefenceCounts, KefenceFunctions, KefenceReport};
pub use linux::sched::{Task, TaskName};
pub use machine::{CpuState, Disk, PhysAddr, PhysicalMemory, VirtAddr};
pub use owners::{LastWrite, Pieces, RegisterBank, Survey, Tenancies, Tenancy};
pub use saved::{MachineDescription, SavedDisk, SavedMachine};
pub use writers::{
    CodeAddress, CodeObjects, Context, ContextId, Contexts, Entry, Namer, resolve_function,
    source_files,
};

/// Why a kernel cannot be read. What a guest does at run time is never an error, only unknown.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("this is not the vmlinux of an x86-64 kernel")]
    NotAKernel,
    #[error("the kernel has no usable BTF; build it with CONFIG_DEBUG_INFO_BTF=y")]
    NoBtf,
    #[error("the kernel has no symbols for its data; build it with CONFIG_KALLSYMS_ALL=y")]
    NoSymbols,
}

pub type Result<T> = std::result::Result<T, Error>;

//! Reads a Linux guest from outside, through its RAM, its root disk and its kernel's image.
//!
//! - [`Survey`] says who holds each byte of a stopped machine.
//! - [`Tenancies`] records who held a page at the moment when it was written.
//! - [`Contexts`] and [`Namer`] take call stacks and turn them into function names.
//! - [`Inspector`] answers questions about the running task.
//! - [`Debuggee`] describes processes and the kernel for a debugger.
//! - [`ReleaseInspector`] says which memory a call is about to give back.
//!
//! The guest is not trusted. Every walk of its memory is bounded, and a structure that is corrupt
//! or half updated gives `None` or an unknown state instead of a guess.

mod allocators;
mod bytes;
mod debuggee;
mod ext4;
mod hibernation;
mod hotspot;
mod inspector;
mod kernel;
mod linux;
mod machine;
mod mappings;
mod owners;
mod packages;
mod paging;
mod releasing;
mod saved;
mod scripts;
mod symbols;
#[cfg(test)]
mod testing;
mod writers;

pub use allocators::pools::{
    Adjustment, Allocators, FollowedBlocks, HeapHistories, HeapHistory, PoolEvent,
};
pub use allocators::{AllocatorCall, HeapBlock, allocator_functions};
pub use debuggee::{
    Debuggee, KernelCode, KernelLayout, LoadedModule, MappedFile, Mapping, Origin, PIECE_BYTES,
    PT_REGS_WORDS, Process, SavedRegisters, SavedVectors, Thread, XSAVE_BYTES,
};
pub use hibernation::HibernationImage;
pub use inspector::{CodeMapping, Inspector, OpenFile};
pub use kernel::{Btf, Field, Kernel};
pub use linux::kefence::{KefenceCounts, KefenceFunctions, KefenceReport};
pub use linux::printk::{KernelLog, LogEntry};
pub use linux::sched::{Task, TaskName};
pub use machine::{CpuState, Disk, PhysAddr, PhysicalMemory, VirtAddr};
pub use mappings::mappings_of;
pub use owners::{
    CopyCause, LastWrite, PageCopy, Pieces, RegisterBank, Survey, Tenancies, Tenancy, UserPage,
};
pub use packages::find_packages;
pub use releasing::{
    Backing, ReleaseInspector, Segment, SegmentFolio, SlabObject, Unmapping, UserRange,
};
pub use saved::{MachineDescription, SavedDisk, SavedMachine};
pub use writers::debug_links::{
    DebugContents, SYSTEM_DEBUG_FOLDER, SupplementLink, build_id_path, debug_link_crc,
    debug_link_paths, describe_code,
};
pub use writers::{
    CodeAddress, CodeObjects, Context, ContextId, Contexts, DebugTables, Entry, FoundFunction,
    FunctionFinder, FunctionSet, Namer, PoolCode, Shapes, find_function, resolve_function,
};
pub use writers::{FrameEnd, FrameRule, FrameTop, ModuleFile, SavedBp};

/// The reason why a kernel image cannot be used. Nothing that a guest does at run time is an error
/// here: unreadable memory gives an unknown answer instead.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "the file is not the vmlinux of an x86-64 Linux kernel; give an uncompressed ELF image"
    )]
    NotAKernel,
    #[error("the kernel has no usable BTF type information; build it with CONFIG_DEBUG_INFO_BTF=y")]
    NoBtf,
    #[error("the kernel has no symbols for its data; build it with CONFIG_KALLSYMS_ALL=y")]
    NoSymbols,
    #[error(
        "the kernel is stripped, and linger finds no kallsyms table in it that it can decode: \
         either the table has a format that linger does not know, or the kernel has none; give \
         the unstripped vmlinux with --vmlinux"
    )]
    UnreadableKallsyms,
}

pub type Result<T> = std::result::Result<T, Error>;

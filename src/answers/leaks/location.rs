//! Where a leak is, in the terms of the program's author rather than the kernel's.

use linger_queries::StoredRow;
use linger_records::{Medium, Owner, ProcessStrings, Region, State};

/// The paths of anonymous, System V, memfd and POSIX shared memory start like this.
const SHARED_MEMORY_PATHS: [&str; 4] = ["/dev/zero", "/SYSV", "/memfd:", "/dev/shm/"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// The CPU's registers, or the kernel's saved copy of a task's registers.
    Registers,
    /// A page that the program has unmapped, or that was freed when the program exited.
    ReleasedPage,
    Arguments,
    Environment,
    DeadStack,
    Stack,
    CollectedJavaHeap,
    JavaHeap,
    JvmNativeMemory,
    FreedHeap,
    ReusedHeap,
    Heap,
    SharedMemory,
    StaticData,
    Swap,
    OtherMapping,
}

impl Location {
    pub fn of(row: &StoredRow) -> Self {
        let holder = &row.holder;
        match holder.region() {
            _ if holder.place == Medium::Register => Self::Registers,
            Some(Region::SavedRegisters) => Self::Registers,
            _ if holder.owner != Some(Owner::Process) => Self::ReleasedPage,
            Some(Region::Stack) => match (row.process_strings, row.state) {
                (Some(ProcessStrings::Arguments), _) => Self::Arguments,
                (Some(ProcessStrings::Environment), _) => Self::Environment,
                (None, Some(State::DeadStack)) => Self::DeadStack,
                (None, _) => Self::Stack,
            },
            Some(region) if region.is_in_java_heap() => match row.state {
                Some(State::Freed | State::Reused) => Self::CollectedJavaHeap,
                _ => Self::JavaHeap,
            },
            Some(Region::Native) => Self::JvmNativeMemory,
            Some(Region::Heap) => match row.state {
                Some(State::Freed) => Self::FreedHeap,
                Some(State::Reused) => Self::ReusedHeap,
                _ => Self::Heap,
            },
            Some(Region::Data) => match holder.path.as_deref() {
                Some(path) if SHARED_MEMORY_PATHS.iter().any(|it| path.starts_with(it)) => {
                    Self::SharedMemory
                }
                _ => Self::StaticData,
            },
            Some(Region::Swap | Region::SwapCache) => Self::Swap,
            _ => Self::OtherMapping,
        }
    }

    /// Completes the sentence "the secret is left in …".
    pub fn words(self) -> &'static str {
        match self {
            Self::Registers => "the registers",
            Self::ReleasedPage => "a page that went back to the kernel",
            Self::Arguments => "the arguments",
            Self::Environment => "the environment",
            Self::DeadStack => "a dead part of the stack",
            Self::Stack => "the stack",
            Self::CollectedJavaHeap => "a part of the Java heap that was collected",
            Self::JavaHeap => "the Java heap",
            Self::JvmNativeMemory => "the JVM's native memory",
            Self::FreedHeap => "a freed block of the heap",
            Self::ReusedHeap => "a block of the heap that was freed and allocated again",
            Self::Heap => "the heap",
            Self::SharedMemory => "shared memory",
            Self::StaticData => "static data or a mapped file",
            Self::Swap => "swapped-out memory",
            Self::OtherMapping => "mapped memory",
        }
    }
}

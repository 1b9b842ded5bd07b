//! What observers hear, and what they can ask for.

use linger_introspection::{CodeAddress, ContextId, OpenFile, PhysAddr, Task, VirtAddr};
use linger_scenario_format::script::{Exec, Moment, Secret};

use crate::freed::FreedMemory;

#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// The booted machine has been restored, and is about to run.
    PlayBegan,
    /// The guest is set up, and the script's first step comes next.
    StepsBegan,
    /// The secret is about to enter the machine. Until this event, nothing is tainted.
    TrackingBegan,
    /// A step asks for a snapshot at a later moment.
    SnapshotArmed { name: &'a str, moment: &'a Moment },
    /// The next process that the agent starts is the program of this `exec` step.
    ProgramStarting(&'a Exec),
    /// Every process of that program has exited, or the first has and the step's time is up.
    ProgramEnded,
    /// Every step has succeeded.
    StepsEnded,

    /// The CPU is about to run an instruction that some observer watches.
    Reached,
    /// The CPU is about to access memory, on a page that may be watched.
    Accessed(&'a MemoryAccess<'a>),
    /// Something other than a CPU has written to these bytes, which lie within one page.
    Overwritten { start: PhysAddr, size: usize },
    /// A program makes a request through `linger.h`.
    Request,

    /// A task has made a new thread or process, which has not run yet.
    Forked { parent: Task, child: Task },
    /// A whole process is exiting. It still has its memory.
    Exiting(Task),
    /// The running thread is exiting, and its process has others.
    ThreadExiting(Task),
    /// A process is about to replace its memory with that of another program.
    Executing(Task),
    /// A process is about to map a file's code, or to be allowed to run it.
    MappingCode { task: Task, file: OpenFile },
}

pub struct MemoryAccess<'a> {
    pub vaddr: u64,
    pub size: usize,
    pub is_store: bool,
    /// The parts that lie in RAM. An access that crosses a page boundary may have two.
    pub in_ram: &'a [RamPart],
}

/// The part of a virtual range that lies within one page of RAM.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RamPart {
    pub vaddr: VirtAddr,
    pub physical: PhysAddr,
    pub size: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyUse {
    pub value: Vec<u8>,
    /// What the bytes are used as, such as "an HMAC key".
    pub used_as: String,
    /// The task and the call stack that use them.
    pub context: ContextId,
}

/// What an observer asks the emulator to do before the guest runs on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Stop at every instruction that has this address's offset in its page. Translated code is
    /// shared by all the addresses that map it, so an address says no more than that.
    ProbeInstruction(u64),
    /// Stop at this instruction of a file, wherever a process has mapped it.
    ProbeFunction(CodeAddress),
    /// Ask again of every page whether an observer watches it.
    ProbePages,
    /// Report the accesses to this page from now on. `ProbePages` must have come first.
    ProbePage(PhysAddr),
    Snapshot {
        name: String,
        kind: SnapshotKind,
    },
    /// Tell the run of a secret that a program has declared, so that a later play can follow it.
    Declare(Secret),
    /// The guest is about to use these bytes as a key, and some of them are tainted.
    KeyUsed(KeyUse),
    /// Taint these bytes. Taken in order, they are the secret that this play follows.
    /// The instruction at this address counts as their writer.
    Taint(Vec<RamPart>, u64),
    /// Examine this memory, and record a release if it holds the secret.
    Release(FreedMemory),
    /// Add 1 to this kind of loss.
    Loss(String),
    /// Write a twin's secret over these parts of memory, which are as long as it is.
    Overwrite(Vec<RamPart>, Vec<u8>),
    /// Clear the taint of these bytes.
    MakePublic(Vec<RamPart>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SnapshotKind {
    /// The script asks for this snapshot, and it is taken once.
    Scripted,
    /// Like `Scripted`, for the exit of a program's first process. What its descendants still hold
    /// does not count as the program's here, because they can yet wipe it, and are examined later.
    Exit,
    /// The guest brings this one about. It could do so without end, so it counts against a limit.
    ByProgram,
    /// This one has only the rows of the process with this id, which is about to lose its memory. It
    /// is kept, and counts against the limit, only if it has any.
    OfProcess(u32),
    /// Like `OfProcess`, with only the registers of that process's running thread.
    OfThread(u32),
}

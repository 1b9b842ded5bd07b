//! What the parent may ask of a paused child, and what the child answers.

use std::ops::Range;

use linger_introspection::{
    KernelCode, KernelLayout, LoadedModule, PT_REGS_WORDS, Process, Thread,
};
use serde::{Deserialize, Serialize};

use super::{LiveOrder, News};

/// Each order gets one [`Answer`].
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Runs the guest up to the instruction at this time. The answer is `Paused`, or `Hit`.
    Advance(u64),
    /// Copies the machine. The copy answers `Done` and takes all further orders. Once it has ended,
    /// the original answers `Returned`, and takes orders again.
    Fork,
    Exit,
    Live(LiveOrder),
    /// Makes each later `Advance` look for these events.
    Search(Search),
    /// Reads the memory of the kernel, or of the process `pid`, as far as it can be read.
    Read {
        pid: u32,
        extent: Range<u64>,
        with_tags: bool,
    },
    ReadRam(Range<u64>),
    /// `in_user_mode` asks for the thread's saved registers if it is in the kernel.
    Registers {
        pid: u32,
        tid: u32,
        in_user_mode: bool,
    },
    /// Gives each CPU's registers, with the id of its thread.
    Cpus,
    /// Gives one of the CPU's registers, with its tags.
    TaggedRegister(String),
    Processes,
    Process(u32),
    /// Gives the pages of a process that are in RAM or in swap.
    Populated(u32),
    /// Reads the whole file that a process has mapped at an address.
    MappedFile {
        pid: u32,
        address: u64,
    },
    File(String),
    Modules,
    /// Describes a module, or the kernel's image.
    KernelCode(Option<LoadedModule>),
    KernelLayout,
    /// Gives the physical addresses of RAM.
    Banks,
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Paused(Pause),
    /// A search has found what it wanted, and that copy of the machine has ended.
    Hit(Hit),
    Returned,
    News(News),
    Done,
    /// The guest does not have what was asked for.
    Nothing,
    Failed(String),
    Memory(Memory),
    Registers(Box<Registers>),
    Cpus(Vec<(u32, Registers)>),
    Processes(Vec<Thread>),
    Process(Process),
    Ranges(Vec<Range<u64>>),
    Modules(Vec<LoadedModule>),
    KernelCode(KernelCode),
    KernelLayout(KernelLayout),
}

/// The machine stands before an instruction.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pause {
    pub ns: u64,
    pub instructions: u64,
    pub pc: u64,
    /// The thread on the CPU.
    pub thread: Option<Thread>,
    /// This is set if the guest cannot run on: its script is done, or has failed for this reason.
    pub ending: Option<Result<(), String>>,
    /// The latest event that a search for the last one has seen.
    pub last_hit: Option<Hit>,
}

/// Addresses in user space are those of the process `pid`. The kernel's count in any process.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Search {
    pub pid: u32,
    /// If this is set, nothing that another thread does counts.
    pub only_thread: Option<u32>,
    pub breakpoints: Vec<u64>,
    pub watchpoints: Vec<Watchpoint>,
    /// If this is set, every instruction in that mode counts.
    pub every_instruction: Option<Mode>,
    /// No instruction before this time counts, though its accesses do.
    pub instructions_from_ns: u64,
    /// Whether to run on past an event, so as to find the last one.
    pub wants_last: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    User,
    Any,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watchpoint {
    pub extent: Range<u64>,
    pub sees_loads: bool,
    pub sees_stores: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hit {
    /// The time of the instruction.
    pub ns: u64,
    pub pc: u64,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Breakpoint,
    Watchpoint(Watchpoint),
    Instruction,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Memory {
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// This is empty unless it was asked for.
    pub tags: Vec<Taint>,
}

/// What one byte depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Taint {
    Clean,
    /// One byte of the secret.
    Position(usize),
    /// One byte of a long secret, whose position is known only modulo `period`.
    Modulo {
        position: usize,
        period: usize,
    },
    Mixed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registers {
    /// The general registers, in the order of Linux's `struct pt_regs`.
    pub pt_regs: [u64; PT_REGS_WORDS],
    /// Those of FS and GS.
    pub segment_bases: [u64; 2],
    /// DS, ES, FS and GS.
    pub selectors: [u64; 4],
    /// The x87, SSE and AVX registers, as `xsave` stores them.
    pub xsave: Vec<u8>,
}

impl Registers {
    /// The names of the words of `pt_regs`.
    pub const GENERAL: [&str; PT_REGS_WORDS] = [
        "r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10", "r9", "r8", "rax", "rcx", "rdx",
        "rsi", "rdi", "orig_rax", "rip", "cs", "eflags", "rsp", "ss",
    ];
    /// Offsets in `xsave`.
    pub const MXCSR: usize = 24;
    pub const X87: usize = 32;
    pub const XMM: usize = 160;
    pub const HEADER: usize = 512;
    pub const YMM_HIGH: usize = 576;

    /// `name` must be one of [`Self::GENERAL`].
    pub fn general(&self, name: &str) -> u64 {
        let index = Self::GENERAL.iter().position(|it| *it == name);
        self.pt_regs[index.expect("it is a general register")]
    }

    pub fn is_32_bit(&self) -> bool {
        /// Linux's `__USER32_CS`.
        const COMPATIBILITY_SEGMENT: u16 = 0x23;
        self.general("cs") as u16 == COMPATIBILITY_SEGMENT
    }
}

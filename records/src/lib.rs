//! The results of a run, as plain data.
//!
//! The emulator produces these records and the store saves them, so neither of those crates depends
//! on the other. `docs/glossary.md` defines the terms that are used here.

#[macro_use]
mod named;

mod assessment;
mod code_file;
mod fault;
mod flow;
mod kernel_part;
mod lifetimes;
mod pool;
mod region;
mod release;
mod script;
mod secret;
mod step;

use serde::{Deserialize, Serialize};

pub use assessment::{Assessment, TwinFinding};
pub use code_file::{Binary, CodeFile, FileAddress, FileKey, Shape};
pub use fault::{CallSite, Fault, FaultReport, HeldSecret};
pub use flow::{Code, Flow, FlowId, Frame, StackId, Writer};
pub use kernel_part::KernelPart;
pub use lifetimes::{Lifetimes, SPANS, Tally};
pub use pool::{BlockSize, PoolFunction};
pub use region::{Region, SlabCache};
pub use release::{Release, ReleaseKind};
pub use script::{Language, is_in_library};
pub use secret::{Decoded, DecodedValue, KeyOrigin, ValueKind, has_position};
pub use step::PlayedStep;

/// Everything that one run found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    /// The heap lifetimes, if the run was asked to measure them.
    pub lifetimes: Option<Lifetimes>,
    pub snapshots: Vec<Snapshot>,
    pub steps: Vec<PlayedStep>,
    pub packets: Vec<Packet>,
    pub faults: Vec<Fault>,
    pub releases: Vec<Release>,
    pub losses: Vec<Loss>,
    pub flows: Vec<Flow>,
    /// The call stacks that flows and faults refer to. Each has at least one frame, innermost
    /// first.
    pub stacks: Vec<Vec<Frame>>,
    /// The files of the frames that the guest had no debug information for.
    pub code_files: Vec<CodeFile>,
    pub binaries: Vec<Binary>,
    /// The CPU's features, as the guest's `/proc/cpuinfo` names them. This is empty if they are not known.
    pub cpu_features: Vec<String>,
}

/// The residue of every secret at one instant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub name: String,
    pub guest_ns: u64,
    pub instructions: u64,
    /// The number of allocations that Kefence has guarded since the kernel started.
    pub guarded_allocations: u64,
    pub rows: Vec<Row>,
    pub exposures: Vec<Exposure>,
}

/// A contiguous range of residue that has one holder and one form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    pub secret: String,
    pub place: Place,
    /// The physical address, or the offset in the device or register.
    pub address: u64,
    pub length: u64,
    /// The row's bytes. A row that is not readable keeps only the first [`Row::CONTENT_LIMIT`].
    pub content: Vec<u8>,
    /// The tag of each byte of `content`.
    pub tags: Vec<u8>,
    pub form: Form,
    pub encoding: Option<String>,
    /// The positions of the secret's bytes that the row reveals, in ascending order.
    pub positions: Vec<u32>,
    /// Whether taint tracking found the row. If only the search for the secret's value found it,
    /// tracking has missed a copy.
    pub tracked: bool,
    pub holder: Holder,
    /// The flows that wrote the row's bytes, most recent first. The first is reported as the row's
    /// writer, and the row counts as overwritten once all of them are. The list is empty if
    /// tracking missed the copy.
    pub flows: Vec<FlowId>,
    pub assessment: Assessment,
}

impl Row {
    /// A password hash can leave megabytes of derived bytes, which are not worth storing.
    pub const CONTENT_LIMIT: usize = 256;

    /// Whether the row gives back the secret, or a key that was made from it.
    pub fn is_recoverable(&self) -> bool {
        let is_excused = !matches!(self.assessment.twins, None | Some(TwinFinding::Differs));
        !is_excused && (self.form.is_readable() || self.assessment.material.is_some())
    }
}

/// Describes who holds a row's bytes. A field is `None` if it does not apply or is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub owner: Option<Owner>,
    pub pid: Option<u32>,
    pub process: Option<String>,
    pub vaddr: Option<u64>,
    pub path: Option<String>,
    pub region: Option<Region>,
    pub state: Option<State>,
    /// Further facts for people to read, such as a kernel symbol or a slab object and offset.
    /// Several facts are separated by "; ".
    pub detail: Option<String>,
    /// This is set if the bytes are in the process's arguments or environment.
    pub process_strings: Option<ProcessStrings>,
    /// Whether the bytes are in the memory or registers of the program that the latest `exec` step
    /// started, or of one of its descendants. Memory that such a process has released counts too.
    pub in_program: bool,
    /// The CPU whose register or own memory this is.
    pub cpu: Option<u8>,
}

/// Which bytes of one secret can be read anywhere in the machine. The store adds the bytes that
/// follow from key material.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exposure {
    pub secret: String,
    /// Whether each byte of the secret can be read somewhere.
    pub exposed: Vec<bool>,
    /// Whether the secret has entered the machine yet.
    pub has_entered: bool,
}

/// An Ethernet frame that crossed the network card.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Packet {
    pub guest_ns: u64,
    pub direction: Direction,
    pub content: Vec<u8>,
    /// Whether each byte of `content` is tainted.
    pub tainted: Vec<bool>,
}

/// Counts one kind of event that the run could not model, check or record, and that may make its
/// results less complete.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub kind: String,
    pub count: u64,
}

impl Loss {
    pub const SAMPLED_DERIVED_WRITERS: &str =
        "burst in which the writers of derived bytes were sampled";
    /// A kind that starts with this keeps every check of residue from finding that nothing is left.
    pub const COMPRESSED_COPY: &str = "compressed copy that ";
    /// A kind that starts with this is a whole sentence about how a secret was read.
    pub const ABOUT_A_SECRET: &str = "the secret ";
}

named!(
    /// The part of the machine that holds a row.
    Place { Ram = "ram", Register = "register", Disk = "disk", Nic = "nic", Vga = "vga" }
);
named!(
    /// What a copy was written to: a [`Place`], or a device that only passes bytes on.
    Medium {
        Ram = "ram",
        Register = "register",
        Disk = "disk",
        Nic = "nic",
        Vga = "vga",
        Keyboard = "keyboard",
        Serial = "serial",
        Agent = "agent",
        Program = "program",
    }
);
named!(
    /// How a row's bytes relate to the secret.
    Form { Plain = "plain", Encoded = "encoded", Transformed = "transformed", Derived = "derived" }
);
named!(
    /// The kind of thing that holds a row.
    Owner {
        Process = "process",
        Kernel = "kernel",
        File = "file",
        Free = "free",
        Device = "device",
        Unknown = "unknown",
    }
);
named!(
    /// Whether the holder still uses a row's bytes.
    State {
        Live = "live",
        Freed = "freed",
        Reused = "reused",
        DeadStack = "dead-stack",
        Unknown = "unknown",
    }
);
named!(
    /// The strings that `execve` puts at the top of the main stack.
    ProcessStrings { Arguments = "arguments", Environment = "environment" }
);
named!(
    /// The direction of an Ethernet frame, as the guest sees it.
    Direction { In = "in", Out = "out" }
);

impl Form {
    /// Whether the secret's bytes can be read from a row of this form.
    pub fn is_readable(self) -> bool {
        matches!(self, Self::Plain | Self::Encoded)
    }
}

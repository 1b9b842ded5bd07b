//! What a run reports, as plain data.
//!
//! The emulator produces these and the store keeps them, so neither needs to know the other.

mod fault;
mod flow;
mod lifetimes;
mod region;

use serde::{Deserialize, Serialize};

pub use fault::{CallSite, Fault, FaultReport, HeldSecret};
pub use flow::{Code, Flow, FlowId, Frame, StackId, Writer};
pub use lifetimes::{Lifetimes, SPANS, Tally};
pub use region::{Region, SlabCache};

/// Everything that one run found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    /// If they were asked for.
    pub lifetimes: Option<Lifetimes>,
    pub snapshots: Vec<Snapshot>,
    pub packets: Vec<Packet>,
    pub faults: Vec<Fault>,
    pub losses: Vec<Loss>,
    pub flows: Vec<Flow>,
    /// Each has at least one frame, and its innermost first.
    pub stacks: Vec<Vec<Frame>>,
}

/// The residue of every secret at one instant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub name: String,
    pub guest_ns: u64,
    pub instructions: u64,
    /// By Kefence, since the kernel started.
    pub guarded_allocations: u64,
    pub rows: Vec<Row>,
    pub exposures: Vec<Exposure>,
}

/// One stretch of bytes with one owner and one form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    pub secret: String,
    pub place: Place,
    /// Physical address, or offset in the device or register.
    pub address: u64,
    pub length: u64,
    /// The first [`Row::CONTENT_LIMIT`] bytes of a row that is not readable; all of one that is.
    pub content: Vec<u8>,
    /// The shadow of `content`, byte for byte.
    pub tags: Vec<u8>,
    pub form: Form,
    pub encoding: Option<String>,
    /// The positions in the secret that the row gives away, ascending.
    pub positions: Vec<u32>,
    /// False for a copy that only the search found: a tracking failure.
    pub tracked: bool,
    pub holder: Holder,
    /// The copies that wrote its bytes, the latest first. That one is the row's writer, and the
    /// row is overwritten when all of them are. Empty for a copy that tracking missed.
    pub flows: Vec<FlowId>,
}

impl Row {
    /// A password hash can leave megabytes of noise, which nobody reads.
    pub const CONTENT_LIMIT: usize = 256;
}

/// Who holds a row's bytes, as far as that is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub owner: Option<Owner>,
    pub pid: Option<u32>,
    pub process: Option<String>,
    pub vaddr: Option<u64>,
    pub path: Option<String>,
    pub region: Option<Region>,
    pub state: Option<State>,
    /// What `region` leaves unsaid, such as a kernel symbol or a slab object and offset.
    pub detail: Option<String>,
    /// Whether the bytes are, or were until it gave them back, in the memory or registers of the
    /// program of the latest `exec` step, or of one of its descendants.
    pub in_program: bool,
}

/// Which bytes of one secret can be read anywhere in the machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exposure {
    pub secret: String,
    /// One flag for each byte of the secret.
    pub exposed: Vec<bool>,
    /// False while the secret is still outside the machine.
    pub has_entered: bool,
}

/// An Ethernet frame that crossed the NE2000.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Packet {
    pub guest_ns: u64,
    pub direction: Direction,
    pub content: Vec<u8>,
    /// One flag for each byte of `content`.
    pub tainted: Vec<bool>,
}

/// Something that the run could not model, check or keep.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub kind: String,
    pub count: u64,
}

/// An enum whose values have fixed names in SQL.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($value:ident = $text:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum $name {
            $(#[serde(rename = $text)] $value),*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$value),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$value => $text),*
                }
            }
        }
    };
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
    /// The strings that `execve` puts at the top of the main stack. A row in them has one of these
    /// names as a part of its `detail`.
    ProcessStrings { Arguments = "arguments", Environment = "environment" }
);
named!(
    /// Which way a frame went, seen from the guest.
    Direction { In = "in", Out = "out" }
);

impl Form {
    pub fn is_readable(self) -> bool {
        matches!(self, Self::Plain | Self::Encoded)
    }
}

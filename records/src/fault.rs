//! The memory errors that Kefence, the kernel's guard page defence, has reported.

use serde::{Deserialize, Serialize};

use crate::{Code, FlowId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub guest_ns: u64,
    pub report: FaultReport,
    /// The code that made the bad access, or that made the call to free in which the fault was
    /// detected.
    pub code: Code,
    /// The secret that the buffer held, or `None` if the buffer was not tainted.
    pub held: Option<HeldSecret>,
}

/// A fault as the kernel itself reported it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FaultReport {
    pub kind: String,
    pub access: String,
    pub outcome: String,
    pub alignment: String,
    /// The virtual address of the bad access.
    pub address: u64,
    /// The virtual address of the guarded buffer.
    pub buffer: u64,
    pub size: u64,
    pub allocated: CallSite,
    pub freed: Option<CallSite>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallSite {
    pub module: String,
    pub function: String,
    /// The source file and line.
    pub source: Option<(String, u32)>,
}

/// The taint that a buffer held at the time of a fault. For a use after free, it is the taint at
/// the time of the free.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeldSecret {
    pub secret: String,
    pub tainted_bytes: u64,
    /// Whether the byte at the fault's address is tainted.
    pub is_reached: bool,
    /// The flow that wrote that byte, or else the flow that wrote the nearest tainted byte.
    pub flow: Option<FlowId>,
}

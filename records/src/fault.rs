//! What Kefence, the kernel's guard pages, has reported.

use serde::{Deserialize, Serialize};

use crate::{Code, FlowId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub guest_ns: u64,
    pub report: FaultReport,
    /// The access, or the free that found the fault.
    pub code: Code,
    /// `None` if the buffer held no taint.
    pub held: Option<HeldSecret>,
}

/// The kernel's own account.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FaultReport {
    pub kind: String,
    pub access: String,
    pub outcome: String,
    pub alignment: String,
    /// These two are virtual.
    pub address: u64,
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

/// The taint in a buffer at a fault, or at its free if that came first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeldSecret {
    pub secret: String,
    pub tainted_bytes: u64,
    /// Whether the byte at the fault's address is one of them.
    pub is_reached: bool,
    /// The copy that wrote that byte, or else the nearest one.
    pub flow: Option<FlowId>,
}

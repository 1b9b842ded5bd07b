//! The copies that were made of a secret, and the code that made them.

use serde::{Deserialize, Serialize};

use crate::{Holder, Medium};

/// An index in [`crate::Findings::flows`].
pub type FlowId = u32;
/// An index in [`crate::Findings::stacks`].
pub type StackId = u32;

/// One copy: neighbouring bytes that one instruction, or one device, wrote from one parent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flow {
    pub secret: String,
    /// Where the bytes were copied from; always an earlier flow. `None` where the secret entered
    /// the machine, and for a copy whose parent was not kept.
    pub parent: Option<FlowId>,
    pub medium: Medium,
    /// Physical address, or offset in the device or register.
    pub address: u64,
    pub length: u64,
    /// The positions in the secret that its bytes' tags name, ascending, modulo 70.
    pub positions: Vec<u32>,
    /// Whether any of its bytes was mixed from several positions.
    pub is_mixed: bool,
    pub written_ns: u64,
    /// When the last of its bytes went. `None` if some outlasted the run.
    pub overwritten_ns: Option<u64>,
    /// Whether it stands for all that a busy loop wrote to one page. Then `address` and `length`
    /// span those writes, and `written_ns` and `parent` are the first one's.
    pub is_folded: bool,
    /// Who held the memory at the time of the write. `state` is always `None`.
    pub holder: Holder,
    pub writer: Writer,
    /// The call by which the program of an `exec` step first gave its memory back.
    pub freed_by: Option<StackId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Writer {
    /// By name: `ne2000`, `keyboard`, `uart`, `agent`, `ide-dma`, `ide-pio`, `on_disk` or
    /// `linger_taint`.
    Device(String),
    Code(Code),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Code {
    /// The instruction's virtual address.
    pub pc: u64,
    /// Disassembled.
    pub instruction: String,
    /// The task that was running. An interrupt does not act for it.
    pub pid: Option<u32>,
    pub process: Option<String>,
    pub in_interrupt: bool,
    pub stack: StackId,
}

/// One function on a call stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// Demangled. Where no symbol covers the address, `FILE+0xOFFSET`.
    pub function: String,
    /// `vmlinux`, a module's name, a path in the guest, `[vdso]` or `[anon]`.
    pub object: String,
    /// The source file and line.
    pub source: Option<(String, u32)>,
    /// Whether the compiler put this function's code into the next frame's.
    pub is_inlined: bool,
}

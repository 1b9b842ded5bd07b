//! The copies that were made of a secret, and the code that made them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{FileAddress, Holder, Medium, Shape};

/// An index in [`crate::Findings::flows`].
pub type FlowId = u32;
/// An index in [`crate::Findings::stacks`].
pub type StackId = u32;

/// One copy of tainted data: neighbouring bytes that a single instruction or device wrote, and that
/// all came from the same earlier flow.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flow {
    pub secret: String,
    /// The earlier flow that the bytes were copied from. This is `None` where the secret entered
    /// the machine, and where the parent was not recorded.
    pub parent: Option<FlowId>,
    pub medium: Medium,
    /// The physical address, or the offset in the device or register.
    pub address: u64,
    pub length: u64,
    /// The positions in the secret that the unmixed bytes came from, in ascending order.
    pub positions: Vec<Range<u32>>,
    /// Whether `positions` leaves out some bytes, which could not be placed in a long secret.
    pub has_unknown_positions: bool,
    /// Whether any of the bytes was computed from several positions of the secret.
    pub is_mixed: bool,
    pub written_ns: u64,
    /// The time at which the last of the bytes was overwritten, or `None` if some remained at the
    /// end of the run.
    pub overwritten_ns: Option<u64>,
    /// Whether the flow summarises all that a busy loop wrote to one page. If so, `address` and
    /// `length` span all those writes, and `written_ns` and `parent` are those of the first.
    pub is_folded: bool,
    /// Whether the kernel made this copy only to move or duplicate a program's page, as in copy on
    /// write. The code to blame for such a copy is that of its nearest ancestor that is not one.
    pub is_relocation: bool,
    /// The holder of the memory at the time of the write. Its `state` is always `None`.
    pub holder: Holder,
    pub writer: Writer,
    /// The call stack with which this memory was first given back.
    pub freed_by: Option<StackId>,
    /// If the kernel saved or restored a program's register here, the call stack that had loaded it.
    pub loaded_by: Option<StackId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Writer {
    /// A device or other source outside the CPU: `ne2000`, `keyboard`, `uart`, `agent`, `ide-dma`,
    /// `ide-pio`, `virtio-blk`, `virtio-net`, `on_disk`, `linger_taint` or `computation`.
    Device(String),
    Code(Code),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Code {
    /// The instruction's virtual address.
    pub pc: u64,
    /// The instruction, disassembled.
    pub instruction: String,
    /// The process that was running. If `in_interrupt` is set, the code was not working for that
    /// process.
    pub pid: Option<u32>,
    pub process: Option<String>,
    pub in_interrupt: bool,
    pub cpu: u8,
    pub stack: StackId,
}

/// One function on a call stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The demangled name, or `FILE+0xOFFSET` if no symbol covers the address.
    pub function: String,
    /// The file that holds the code: `vmlinux`, a module's name, a path in the guest, `[vdso]` or
    /// `[anon]`.
    pub object: String,
    /// The source file and line.
    pub source: Option<(String, u32)>,
    /// Whether the compiler inlined this function into the function of the next frame.
    pub is_inlined: bool,
    /// This is set as long as the debug information of the frame's file is missing.
    pub unresolved: Option<FileAddress>,
    /// This is set if the function had no name in the guest, and its code could be read. It is not stored.
    pub shape: Option<Shape>,
}

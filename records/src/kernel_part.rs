//! The parts of a kernel that linger reads, and the losses which say that it cannot.

use serde::{Deserialize, Serialize};

use crate::Loss;

const LOSS: &str = "cannot read the kernel's ";
const BEFORE_EVIDENCE: &str = ": ";

named!(
    /// A part of the guest's kernel that linger may fail to read.
    KernelPart {
        Tasks = "tasks",
        ProcessMemory = "memory maps",
        FreePages = "free pages",
        CompoundPages = "compound pages",
        Swap = "swap",
        SlabObjects = "slab objects",
        StaticData = "static data",
        Stacks = "stacks",
        SavedRegisters = "saved registers",
        Pipes = "pipes",
        Sockets = "sockets",
        Terminals = "terminals",
        Files = "files",
        Modules = "modules",
        CallStacks = "call stacks",
        Interrupts = "interrupt state",
        Releases = "frees",
        Programs = "forks and exits",
        Other = "other structures",
    }
);

impl KernelPart {
    /// The loss which says that this part cannot be read. `evidence` is for people.
    pub fn loss(self, evidence: &str) -> Loss {
        Loss {
            kind: format!("{LOSS}{}{BEFORE_EVIDENCE}{evidence}", self.name()),
            count: 1,
        }
    }
}

impl Loss {
    /// If this loss says that a part of the kernel cannot be read, gives that part and the evidence.
    pub fn unreadable_part(&self) -> Option<(KernelPart, &str)> {
        let (name, evidence) = self.kind.strip_prefix(LOSS)?.split_once(BEFORE_EVIDENCE)?;
        let part = KernelPart::ALL.iter().find(|it| it.name() == name)?;
        Some((*part, evidence))
    }
}

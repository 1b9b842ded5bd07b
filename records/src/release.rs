//! Memory that was given back while it still held the secret.

use serde::{Deserialize, Serialize};

use crate::{Code, Row};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release {
    pub guest_ns: u64,
    pub kind: ReleaseKind,
    /// The call that gave the memory back.
    pub freed_by: Code,
    /// What the memory held at that moment, and who held it until then. There is at least one row,
    /// and all rows are of the same secret.
    pub rows: Vec<Row>,
    /// When the last of those bytes was overwritten. This is `None` if some outlasted the run.
    pub cleared_ns: Option<u64>,
}

named!(
    /// How memory was given back.
    ReleaseKind {
        Free = "free",
        Realloc = "realloc",
        Munmap = "munmap",
        Brk = "brk",
        Madvise = "madvise",
        Slab = "slab",
        Vfree = "vfree",
        Pages = "pages",
        KernelStack = "kernel-stack",
    }
);

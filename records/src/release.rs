//! Memory that was given back while it still held the secret.

use serde::{Deserialize, Serialize};

use crate::{Code, Findings, KernelPart, Loss, Row};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release {
    pub guest_ns: u64,
    pub kind: ReleaseKind,
    /// Whether a process has given up the last mapping of a private copy of a file's page.
    pub is_file_copy: bool,
    /// The call that gave the memory back.
    pub freed_by: Code,
    /// What the memory held at that moment, and who held it until then. There is at least one row,
    /// and all rows are of the same secret.
    pub rows: Vec<Row>,
    /// When the last of those bytes was overwritten. This is `None` if some outlasted the run.
    pub cleared_ns: Option<u64>,
}

impl Release {
    /// The kind of loss which means that the release of a file's private copy may be missing.
    pub const FILE_COPY_LOSS: &str = "release that held a file's copy and came past the limit";
}

impl Findings {
    /// Whether a program may have given back a private copy of a file's page with a secret in it.
    pub fn may_have_released_file_copy(&self) -> bool {
        let hides_one = |loss: &Loss| {
            loss.kind == Release::FILE_COPY_LOSS
                || matches!(loss.unreadable_part(), Some((KernelPart::Releases, _)))
        };
        let copies = self.releases.iter().filter(|it| it.is_file_copy);
        (copies.flat_map(|it| &it.rows)).any(|row| row.holder.in_program && row.is_recoverable())
            || self.losses.iter().any(hides_one)
    }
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

impl ReleaseKind {
    /// A kind of loss that starts like this means that a release in user space may be missing.
    pub const USER_LOSS: &str = "release that ";
    /// A kind of loss that starts like this means that a release in the kernel may be missing.
    pub const KERNEL_LOSS: &str = "kernel release that ";

    pub fn is_in_kernel(self) -> bool {
        matches!(
            self,
            Self::Slab | Self::Vfree | Self::Pages | Self::KernelStack
        )
    }

    /// Names the loss for a release of this kind that was missed. `why` follows "release that".
    pub fn loss(self, why: &str) -> String {
        match self.is_in_kernel() {
            true => format!("{}{why}", Self::KERNEL_LOSS),
            false => format!("{}{why}", Self::USER_LOSS),
        }
    }
}

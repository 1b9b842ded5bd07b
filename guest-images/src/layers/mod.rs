//! The layers of wiping in user space, as files for a guest.

pub mod heap;
pub mod jvm;
pub mod stack;

use crate::{FileKind, GuestFile};

fn guest_file(path: &str, contents: impl Into<Vec<u8>>) -> GuestFile {
    GuestFile {
        path: path.into(),
        mode: 0o644,
        kind: FileKind::Regular(contents.into()),
    }
}

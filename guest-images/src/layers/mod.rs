//! The defences in user space, as files for a guest.

pub mod heap;
pub mod jvm;
pub mod shreds;
pub mod stack;

use crate::{FileKind, GuestFile};

fn guest_file(path: &str, contents: impl Into<Vec<u8>>) -> GuestFile {
    GuestFile {
        path: path.into(),
        mode: 0o644,
        kind: FileKind::Regular(contents.into()),
    }
}

fn guest_program(path: &str, contents: &str) -> GuestFile {
    GuestFile {
        mode: 0o755,
        ..guest_file(path, contents)
    }
}

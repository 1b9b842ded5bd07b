//! Layers are the user-space defences in `defences/`. Each module here builds one, and offers:
//!
//! - `HOST_PACKAGES`, which the host needs for the build;
//! - `files`, which install the layer in a guest;
//! - `inputs`, the package versions that those files were made from.

pub mod heap;
pub mod jvm;
pub mod shreds;
pub mod stack;

use std::process::Command;

use include_dir::Dir;
use linger_build_cache::{Result, Stage};

use crate::{FileKind, GuestFile, embedded, host_compiler};

/// Extracts a layer's source into the stage's output, and returns a `make` command to build it.
fn prepare_make(stage: &Stage, source: &'static Dir) -> Result<Command> {
    host_compiler::record(stage)?;
    embedded::extract(source, stage.output())?;
    let mut make = Command::new("make");
    make.args(["CC=gcc", "CXX=g++"]).current_dir(stage.output());
    Ok(make)
}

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

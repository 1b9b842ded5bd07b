//! The layers of wiping in user space, as files for a guest.

use std::path::PathBuf;
use std::process::Command;

use include_dir::{Dir, include_dir};
use linger_build_cache::{Cache, Key, Result, files};

use crate::{FileKind, GuestFile, embedded};

static ZERO_HEAP: Dir = include_dir!("$CARGO_MANIFEST_DIR/defences/zero-heap");
const LIBRARY: &str = "libzero-heap.so";

/// The library itself, which runs on the host too.
pub fn zero_heap_library(cache: &Cache) -> Result<PathBuf> {
    let key = embedded::add_to_key(Key::new("layer", LIBRARY), &ZERO_HEAP);
    let folder = cache.artefact(&key, "Building the heap layer", |stage| {
        embedded::extract(&ZERO_HEAP, stage.output())?;
        stage.run(
            Command::new("make")
                .arg("CC=gcc")
                .current_dir(stage.output()),
        )
    })?;
    Ok(folder.join(LIBRARY))
}

/// What puts it into every dynamic program that starts later.
pub fn zero_heap_files(cache: &Cache) -> Result<[GuestFile; 2]> {
    let in_guest = format!("/usr/lib/{LIBRARY}");
    let file = |path: &str, contents| GuestFile {
        path: path.into(),
        mode: 0o644,
        kind: FileKind::Regular(contents),
    };
    Ok([
        file(&in_guest, files::read(&zero_heap_library(cache)?)?),
        file("/etc/ld.so.preload", format!("{in_guest}\n").into_bytes()),
    ])
}

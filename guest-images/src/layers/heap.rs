//! The library that zeroes what is freed.

use std::path::PathBuf;
use std::process::Command;

use include_dir::{Dir, include_dir};
use linger_build_cache::{Cache, Key, Result, files};

use super::guest_file;
use crate::{GuestFile, embedded};

static SOURCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../defences/zero-heap");
const LIBRARY: &str = "libzero-heap.so";

/// It runs on the host too.
pub fn library(cache: &Cache) -> Result<PathBuf> {
    let key = embedded::add_to_key(Key::new("layer", LIBRARY), &SOURCE);
    let folder = cache.artefact(&key, "Building the heap layer", |stage| {
        embedded::extract(&SOURCE, stage.output())?;
        stage.run(
            Command::new("make")
                .arg("CC=gcc")
                .current_dir(stage.output()),
        )
    })?;
    Ok(folder.join(LIBRARY))
}

/// What puts it into every dynamic program that starts later.
pub fn files(cache: &Cache) -> Result<Vec<GuestFile>> {
    let in_guest = format!("/usr/lib/{LIBRARY}");
    Ok(vec![
        guest_file(&in_guest, files::read(&library(cache)?)?),
        guest_file("/etc/ld.so.preload", format!("{in_guest}\n")),
    ])
}

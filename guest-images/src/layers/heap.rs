//! The heap layer: a preloaded library that zeroes each heap block when it is freed.

use std::path::PathBuf;

use include_dir::{Dir, include_dir};
use linger_build_cache::{Cache, Inputs, Key, Result, files};

use super::{guest_file, prepare_make};
use crate::{GuestFile, embedded};

static SOURCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../defences/zero-heap");
const LIBRARY: &str = "libzero-heap.so";

pub const HOST_PACKAGES: [&str; 3] = ["gcc", "libc6-dev", "make"];

/// The shared library. It works on the host as well as in a guest.
pub fn library(cache: &Cache) -> Result<PathBuf> {
    let key = embedded::add_to_key(Key::new("layer", LIBRARY), &SOURCE);
    let folder = cache.artefact(&key, "Building the heap layer", |stage| {
        stage.run(&mut prepare_make(stage, &SOURCE)?)
    })?;
    Ok(folder.join(LIBRARY))
}

/// The library, and the file that preloads it into every dynamically linked program.
pub fn files(cache: &Cache) -> Result<Vec<GuestFile>> {
    let in_guest = format!("/usr/lib/{LIBRARY}");
    Ok(vec![
        guest_file(&in_guest, files::read(&library(cache)?)?),
        guest_file("/etc/ld.so.preload", format!("{in_guest}\n")),
    ])
}

pub fn inputs(cache: &Cache) -> Result<Inputs> {
    Ok(cache.inputs_of(&library(cache)?))
}

//! The shreds layer: the run-time library, and the Clang 19 plugin that checks code that uses it.

use std::path::PathBuf;

use include_dir::{Dir, include_dir};
use linger_build_cache::{Apt, Cache, DEBIAN_SUITE, Inputs, Key, Result, files};

use super::{guest_file, guest_program, prepare_make};
use crate::{GuestFile, embedded};

static SOURCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../defences/shreds");
const PARTS: [&str; 4] = ["libshreds.a", "shred-cc", "shreds.h", "shreds.so"];
const LAUNCHER: &str = "#!/bin/sh\nexec sh /usr/lib/shreds/shred-cc \"$@\"\n";

pub const HOST_PACKAGES: [&str; 4] = ["g++", "gcc", "libc6-dev", "make"];
pub const GUEST_PACKAGES: [&str; 1] = ["clang-19"];

/// The compiler wrapper `shred-cc`. It also works on a host that has `clang-19`.
pub fn compiler(cache: &Cache) -> Result<PathBuf> {
    let key = embedded::add_to_key(Key::new("layer", "shreds").input(DEBIAN_SUITE), &SOURCE);
    let folder = cache.artefact(&key, "Building the plugin of shreds", |stage| {
        let root = stage.scratch().join("headers");
        Apt::new(stage)?.unpack(&["llvm-19-dev"], &root)?;
        let mut make = prepare_make(stage, &SOURCE)?;
        stage.run(make.env("LLVM_INCLUDES", root.join("usr/include")))
    })?;
    Ok(folder.join("shred-cc"))
}

pub fn files(cache: &Cache) -> Result<Vec<GuestFile>> {
    let compiler = compiler(cache)?;
    let mut all = vec![guest_program("/usr/local/bin/shred-cc", LAUNCHER)];
    for name in PARTS {
        let contents = files::read(&compiler.with_file_name(name))?;
        all.push(guest_file(&format!("/usr/lib/shreds/{name}"), contents));
    }
    Ok(all)
}

pub fn inputs(cache: &Cache) -> Result<Inputs> {
    Ok(cache.inputs_of(&compiler(cache)?))
}

//! The programs of `examples/shreds`, built from Debian's source.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use linger_build_cache::{Apt, Cache, Key, Result};
use linger_guest_images::layers::shreds;

pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/shreds");
pub const HOST_PACKAGES: [&str; 4] = ["clang-19", "cmake", "g++", "libcrypt-dev"];

/// Builds both programs, and returns a folder with two root file systems, `plain` and `patched`.
pub fn build(cache: &Cache) -> Result<PathBuf> {
    let compiler = shreds::compiler(cache)?;
    let inputs = ["build", "lighttpd.conf", "lighttpd.patch", "minizip.patch"]
        .map(|name| fs::read(format!("{FOLDER}/{name}")).expect("it is in the repository"));
    let key = Key::new("program", "lighttpd and minizip").inputs(inputs);
    let key = key.input(compiler.as_os_str().as_encoded_bytes());
    cache.artefact(&key, "Building lighttpd and minizip", |stage| {
        let apt = Apt::new(stage)?;
        apt.download_source("lighttpd", stage.scratch())?;
        apt.download_source("zlib", stage.scratch())?;
        let mut build = Command::new(format!("{FOLDER}/build"));
        stage.run(build.arg(&compiler).arg(stage.output()))
    })
}

//! Builds the programs that are measured.

use std::path::{Path, PathBuf};
use std::process::Command;

use linger_build_cache::Cache;
use linger_guest_images::layers::shreds;
use linger_support::bench::{Result, output_of};
use linger_support::shred_examples;

/// The root folders that hold lighttpd and minizip: first unchanged, then patched to use shreds.
pub fn roots(cache: &Cache) -> Result<[PathBuf; 2]> {
    let folder = shred_examples::build(cache)?;
    Ok(["plain", "patched"].map(|it| folder.join(it)))
}

/// Compiles `NAME.c` from this folder with the shreds compiler.
pub fn compile(cache: &Cache, name: &str, folder: &Path) -> Result<PathBuf> {
    let source = format!("{}/benches/shreds/{name}.c", env!("CARGO_MANIFEST_DIR"));
    let (mut build, program) = (Command::new(shreds::compiler(cache)?), folder.join(name));
    build.args(["-O2", "-Wall", "-Werror", &source, "-o"]);
    output_of(build.arg(&program))?;
    Ok(program)
}

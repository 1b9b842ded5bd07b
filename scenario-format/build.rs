//! Lists every file in `scenarios/`, so that `folder.rs` can embed the built-in scenarios.

use std::error::Error;
use std::fmt::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{env, fs};

use walkdir::WalkDir;

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).with_file_name("scenarios");
    println!("cargo::rerun-if-changed={}", root.display());

    let mut list = String::new();
    for entry in WalkDir::new(&root).follow_links(true).sort_by_file_name() {
        let entry = entry?;
        if entry.file_type().is_file() {
            writeln!(
                list,
                "Embedded {{ path: {:?}, executable: {}, contents: include_bytes!({:?}) }},",
                entry.path().strip_prefix(&root)?,
                entry.metadata()?.permissions().mode() & 0o100 != 0,
                entry.path(),
            )?;
        }
    }
    let output = Path::new(&env::var("OUT_DIR")?).join("embedded.rs");
    Ok(fs::write(output, format!("&[{list}]"))?)
}

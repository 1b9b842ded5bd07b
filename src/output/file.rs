//! Writes an answer that may hold secrets to the file that the user named.

use std::fs::{OpenOptions, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::print;
use crate::failure::{Failure, Result};

const MODE: u32 = 0o600;

/// Writes a file that only its owner can read, or standard output if the name is `-`. It refuses
/// to overwrite the store.
pub fn write_private(output: &Path, store: &Path, contents: &[u8]) -> Result {
    if output == "-" {
        return print(contents);
    }
    let name = output.display();
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    if output == store || identity(output).is_some_and(|file| Some(file) == identity(store)) {
        return Err(Failure::bad_input(format!(
            "{name} is the store; name another file"
        )));
    }
    let mut file = OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(MODE)
        .open(output)
        .map_err(|cause| Failure::bad_input(format!("cannot create {name}: {cause}")))?;
    let mut write = || {
        if file.metadata()?.is_file() {
            file.set_permissions(Permissions::from_mode(MODE))?;
        }
        file.write_all(contents)
    };
    write().map_err(|cause| Failure::no_verdict(format!("cannot write {name}: {cause}")))
}

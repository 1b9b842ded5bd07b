//! `linger pcap`.

use std::fs::{OpenOptions, Permissions};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use linger_queries::Store;

use crate::arguments::Shared;
use crate::failure::{Failure, Result};
use crate::output::print;

/// The frames hold secrets.
const MODE: u32 = 0o600;

pub fn execute(output: &Path, shared: &Shared) -> Result {
    let store = Store::open(&shared.store)?;
    let capture = store.pcap(&store.run(shared.run.as_deref())?)?;
    if output == "-" {
        if io::stdout().is_terminal() {
            return Err(Failure::bad_input(
                "a pcap file is binary; pipe it, or name a file",
            ));
        }
        return print(capture);
    }

    let name = output.display();
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    if identity(output) == identity(&shared.store) {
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
        file.write_all(&capture)
    };
    write().map_err(|cause| Failure::no_verdict(format!("cannot write {name}: {cause}")))
}

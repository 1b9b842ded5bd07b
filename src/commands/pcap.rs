//! `linger pcap` writes a run's network packets to a capture file.

use std::io::{self, IsTerminal};
use std::path::Path;

use linger_queries::Store;

use crate::arguments::Shared;
use crate::failure::{Failure, Result};
use crate::output::write_private;

pub fn execute(output: &Path, shared: &Shared) -> Result {
    let store = Store::open(&shared.store)?;
    let capture = store.pcap(&store.run(shared.run.as_deref())?)?;
    if output == "-" && io::stdout().is_terminal() {
        return Err(Failure::bad_input(
            "a pcap file is binary and would garble the terminal; pipe it, or name a file with -o",
        ));
    }
    write_private(output, &shared.store, &capture)
}

//! `linger query` runs SQL on the store, from an argument, from standard input or in a shell.

use std::io::{self, IsTerminal};

use linger_queries::Store;

use crate::arguments::Shared;
use crate::failure::{Failure, Result};
use crate::shell::{self, Session};

pub fn execute(sql: Option<String>, named: Option<String>, shared: &Shared) -> Result {
    // A missing store or run is reported before anything is typed.
    Store::open(&shared.store)?.run(shared.run.as_deref())?;
    let session = Session::new(shared);
    match (sql, named) {
        (Some(sql), _) => session.statement(&sql),
        (None, Some(name)) => session.named(&name),
        (None, None) if io::stdin().is_terminal() => shell::interact(session),
        (None, None) => session.statement(&io::read_to_string(io::stdin()).map_err(|cause| {
            Failure::bad_input(format!("cannot read SQL from standard input: {cause}"))
        })?),
    }
}

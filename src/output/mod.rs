//! Writes answers to standard output, and messages to standard error.

mod escape;
mod file;
mod formats;
mod layout;
mod unnamed;

use std::io::{self, Write};

pub use escape::escape_controls;
pub use file::{PrivateFile, is_same_file, without_links, write_private};
pub use formats::{Format, print_rows, table};
pub use layout::{fitted_table, line, screen_width, shorten, wrap};
pub use linger_queries::wording::count;
pub use unnamed::take_unnamed_file;

use crate::failure::{Failure, Result};

/// Ignores a closed pipe, so that `linger … | head` does not fail.
pub fn print(bytes: impl AsRef<[u8]>) -> Result {
    unnamed::remember_unnamed_files(bytes.as_ref());
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(bytes.as_ref())
        .and_then(|()| stdout.flush())
    {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(Failure::no_verdict(
            format!("cannot write to standard output: {cause}"),
        )),
        _ => Ok(()),
    }
}

pub fn note(message: &str) {
    let lines: Vec<_> = message.lines().map(escape_controls).collect();
    // There is nowhere left to report that standard error is closed.
    let _ = writeln!(io::stderr(), "{}", lines.join("\n"));
}

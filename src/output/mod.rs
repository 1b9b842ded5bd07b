//! All that reaches standard output, and messages on standard error.

mod escape;
mod file;
mod formats;
mod layout;

use std::io::{self, Write};

pub use escape::{escape_controls, json_string};
pub use file::write_private;
pub use formats::{Format, print_rows, table};
pub use layout::{fitted_table, line, screen_width, shorten, wrap};

use crate::failure::{Failure, Result};

/// A reader that has seen enough, like `head`, is no error.
pub fn print(bytes: impl AsRef<[u8]>) -> Result {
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

/// As in "1 row" and "2 rows".
pub fn count(number: u64, noun: &str) -> String {
    match number {
        1 => format!("1 {noun}"),
        _ => format!("{number} {noun}s"),
    }
}

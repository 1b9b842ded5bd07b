//! What the examples share.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

pub const SECRET_SIZE: usize = 16;

/// `io::stdin()` has a buffer of its own, which nothing can wipe.
pub fn unbuffered_stdin() -> io::Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

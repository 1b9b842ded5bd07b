//! A move is a copy, and `zeroize` wipes only the place that the value has moved to.
//!
//! options: --at unlock

use std::hint::black_box;
use std::io::{self, Read};

use linger_examples::{unbuffered_stdin, SECRET_SIZE};
use zeroize::Zeroize;

#[cfg(not(feature = "mended"))]
fn blank_key() -> [u8; 4096] {
    [0; 4096]
}

/// Only the pointer moves.
#[cfg(feature = "mended")]
fn blank_key() -> Box<[u8; 4096]> {
    Box::new([0; 4096])
}

#[inline(never)]
fn unlock() -> io::Result<()> {
    let mut key = blank_key();
    unbuffered_stdin()?.read_exact(&mut key[..SECRET_SIZE])?; // leaks
    let mut session = Box::new(black_box(key));
    black_box(&mut session).zeroize();
    Ok(())
}

fn main() -> io::Result<()> {
    unlock()
}

//! A `String` that grows leaves its old buffer behind, where `Zeroizing` cannot reach it.

use std::hint::black_box;
use std::io::{self, Read};

use linger_examples::{unbuffered_stdin, SECRET_SIZE};
use zeroize::{Zeroize, Zeroizing};

const CAPACITY: usize = if cfg!(feature = "mended") { 256 } else { 0 };

fn main() -> io::Result<()> {
    let (mut input, mut byte) = (unbuffered_stdin()?, [0]);
    let mut line = Zeroizing::new(String::with_capacity(CAPACITY));
    let mut neighbours = Vec::with_capacity(SECRET_SIZE);
    line.push_str("Authorization: Bearer ");
    for _ in 0..SECRET_SIZE {
        input.read_exact(&mut byte)?;
        line.push(char::from(byte[0] & 0x7f)); // leaks
        byte.zeroize();
        neighbours.push(black_box(Box::new([0u8; 100])));
    }
    line.push_str(black_box("\r\nAccept: text/plain\r\n\r\n"));
    black_box(&line);
    Ok(())
}

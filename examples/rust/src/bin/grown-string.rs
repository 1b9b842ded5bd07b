//! A `String` that grows as it is read leaves its old buffers behind, where `Zeroizing` cannot
//! reach them.

use std::hint::black_box;
use std::io::{self, Read};

use linger_examples::{unbuffered_stdin, SECRET_SIZE};
use zeroize::Zeroizing;

const CAPACITY: usize = if cfg!(feature = "mended") { 1024 } else { 128 };

fn main() -> io::Result<()> {
    let mut request = Zeroizing::new(String::with_capacity(CAPACITY));
    let _neighbour = black_box(vec![0u8; CAPACITY]);
    request.push_str("Authorization: Bearer ");
    let token = unbuffered_stdin()?.take(SECRET_SIZE as u64);
    let mut input = token.chain(io::repeat(b' ').take(500));
    input.read_to_string(&mut request)?; // leaks
    black_box(&request);
    Ok(())
}

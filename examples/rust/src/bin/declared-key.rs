//! The key is born inside the program, which declares it, and forgets that it made a clone.
//!
//! no secret is given

use std::fs::File;
use std::hint::black_box;
use std::io::{self, Read};

use zeroize::Zeroizing;

fn main() -> io::Result<()> {
    let mut key = Zeroizing::new(vec![0; 64]);
    File::open("/dev/urandom")?.read_exact(&mut key)?;
    linger_client::taint(&mut key, "key");
    #[cfg(not(feature = "mended"))]
    let for_signing = key.to_vec(); // leaks
    #[cfg(feature = "mended")]
    let for_signing = &key;
    black_box(&for_signing);
    Ok(())
}

//! Builds a guest with the packages in the arguments, and prints where its parts are.

use std::process::ExitCode;
use std::sync::Arc;

use linger_build_cache::Cache;
use linger_guest_images::{GuestSpec, build};

fn main() -> ExitCode {
    let spec = GuestSpec {
        packages: std::env::args().skip(1).collect(),
        ..GuestSpec::default()
    };
    let cache = Cache::open(Arc::new(|event| eprintln!("{event:?}")));
    match cache.and_then(|cache| build(&cache, &spec)) {
        Ok(guest) => println!("{guest:#?}"),
        Err(error) => {
            eprintln!("{error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

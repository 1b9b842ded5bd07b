//! Runs a script in QEMU with the taint engine inside.
//!
//! QEMU is loaded into a child process, which is the calling program started again. So a program
//! that uses [`run`] must call [`serve_if_child`] first thing in `main`.

mod boot;
mod child;
mod findings;
mod hardware;
mod job;
mod protocol;
mod run;

pub use child::{Vocabulary, serve_if_child};
pub use job::{Event, Failure, Hardware, Job, Outcome, Tracking};
pub use run::run;

/// Why the emulator could not be started. Whatever goes wrong later is a [`Failure`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start the emulator: {0}")]
    Start(#[from] std::io::Error),
    #[error("cannot load QEMU: {0}")]
    Load(#[from] libloading::Error),
    #[error("this QEMU was built for another version of linger; build it again")]
    Version,
    #[error("cannot read the kernel: {0}")]
    Kernel(#[from] linger_introspection::Error),
    #[error(transparent)]
    Cache(#[from] linger_build_cache::Error),
    /// The one kind that is the user's mistake.
    #[error("{0}")]
    Symbol(String),
}

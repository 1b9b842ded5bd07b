//! The errors that keep a run from starting.

/// Why the emulator could not be started. Whatever goes wrong later is a `Failure`.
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
    /// The play of a conversation cannot go on.
    #[error("{0}")]
    Stopped(String),
    /// A step names a symbol that the kernel lacks. Only this kind is the user's mistake.
    #[error("{0}")]
    Symbol(String),
}

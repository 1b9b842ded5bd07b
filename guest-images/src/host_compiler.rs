//! The host's GCC, which compiles the programs, kernels and layers that go into a guest.

use std::process::Command;

use linger_build_cache::{Result, Stage};

/// Records the compiler's package as an input of the stage.
pub(crate) fn record(stage: &Stage) -> Result<()> {
    // The package `gcc` only selects a major version. The compiler itself is in `gcc-MAJOR`.
    let major = stage.capture_text(Command::new("gcc").arg("-dumpversion"))?;
    stage.record_host_package(&format!("gcc-{}", major.trim()))
}

//! Builds and caches kernels and root disks. `docs/guests.md` says what a guest holds.

mod base_system;
mod embedded;
mod initramfs;
mod kernel;
pub mod layers;
mod root_disk;
mod run_disk;

use std::path::PathBuf;

use linger_build_cache::{Cache, Result};

pub use kernel::{KERNEL_HOST_PACKAGES, KernelSource, KernelSpec, series, stock_tree};
pub use run_disk::{FileKind, GuestFile, RUN_DISK_BYTES, RUN_DISK_OFFSET, run_disk};

const KERNEL_ARGS: [&str; 12] = [
    "console=tty0",
    "console=ttyS0",
    // Only warnings and worse reach the consoles, and a panic stays there to be read.
    "loglevel=5",
    "panic=0",
    // Addresses match vmlinux, and each slab cache keeps its own name.
    "nokaslr",
    "slab_nomerge",
    // A shorter boot.
    "mitigations=off",
    "cryptomgr.notests",
    "no_timer_check",
    "audit=0",
    // No watchdog wakes an idle guest.
    "nowatchdog",
    "tsc=reliable",
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GuestSpec {
    /// From Debian 13, beyond those that every guest has. Their order does not matter.
    pub packages: Vec<String>,
    pub kernel: KernelSpec,
}

/// All that it takes to boot. The files are in the cache, and must not be changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guest {
    /// A bzImage.
    pub kernel: PathBuf,
    /// The ELF file inside `kernel`.
    pub vmlinux: PathBuf,
    /// The modules that linger compiled, for the run disk.
    pub modules: Vec<GuestFile>,
    pub initramfs: PathBuf,
    /// Raw, sparse ext4 with no partition table.
    pub root_disk: PathBuf,
    pub kernel_args: String,
    /// What `uname -r` prints.
    pub kernel_version: String,
    pub has_secure_deallocation: bool,
}

/// Builds whatever the cache lacks. An unknown package is bad input.
pub fn build(cache: &Cache, spec: &GuestSpec) -> Result<Guest> {
    // First, as it is the part that can refuse the input.
    let root_disk = root_disk::build(cache, &spec.packages)?;
    let kernel = kernel::Kernel::build(cache, &spec.kernel)?;
    Ok(Guest {
        initramfs: initramfs::build(cache, &kernel)?,
        root_disk,
        kernel: kernel.image(),
        vmlinux: kernel.vmlinux(),
        has_secure_deallocation: kernel.has_secure_deallocation(),
        modules: kernel.files,
        kernel_args: KERNEL_ARGS.join(" "),
        kernel_version: kernel.version,
    })
}

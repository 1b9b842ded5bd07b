//! Builds and caches kernels and root disks. `docs/guests.md` says what a guest holds.

mod added_packages;
mod base_system;
mod container;
mod embedded;
mod host_compiler;
mod initramfs;
mod kernel;
mod kexec;
pub mod layers;
mod root_disk;
mod run_disk;
mod systemd;

use std::path::PathBuf;

use linger_build_cache::{Cache, Result};

use linger_container_images::Image;

use kernel::module_disk;

pub use added_packages::AddedPackages;
pub use kernel::{
    DebianKernel, Feature, KERNEL_HOST_PACKAGES, KernelSource, KernelSpec, Linux, series,
    stock_tree,
};
pub use run_disk::{FileKind, GuestFile, RUN_DISK_BYTES, RUN_DISK_OFFSET, run_disk};

/// The packages that the host needs to build any guest.
pub const HOST_PACKAGES: [&str; 9] = [
    "e2fsprogs",
    "gcc",
    "kmod",
    "libc6-dev",
    "lz4",
    "mmdebstrap",
    "util-linux",
    "xz-utils",
    "zstd",
];

const KERNEL_ARGS: [&str; 12] = [
    "console=tty0",
    "console=ttyS0",
    // Only warnings and worse reach the consoles, and a panic stays there to be read.
    "loglevel=5",
    "panic=0",
    // Addresses match vmlinux, and each slab cache keeps its own name.
    "nokaslr",
    "slab_nomerge",
    // These shorten the boot.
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
    /// Debian 13 packages to install, besides those that every guest has. Order does not matter.
    pub packages: Vec<String>,
    /// Whether the caller can have the guest install small packages. See [`Guest::added_packages`].
    pub adds_small_packages: bool,
    pub kernel: KernelSpec,
    /// If set, this is the guest's whole userland, and there can be no packages.
    pub image: Option<Image>,
}

impl GuestSpec {
    /// The packages that the host needs to build this guest.
    pub fn host_packages(&self) -> Vec<&'static str> {
        let mut packages = HOST_PACKAGES.to_vec();
        if self.kernel.is_compiled() {
            packages.extend(KERNEL_HOST_PACKAGES);
        }
        if !self.kernel.modules.is_empty() {
            packages.push("make");
        }
        // Most configurations sign their modules, and many keep a copy of their headers.
        if self.kernel.dotconfig.is_some() {
            packages.extend(["cpio", "libssl-dev", "openssl"]);
        }
        packages
    }
}

/// Everything that is needed to boot a guest. The files are in the cache, and must not be changed.
/// [`Cache::inputs_of`] tells which package versions each file was made from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guest {
    /// The kernel as a bzImage.
    pub kernel: PathBuf,
    /// The ELF file inside `kernel`.
    pub vmlinux: PathBuf,
    /// The user's modules, and what `kexec` needs. They reach the guest in the run disk's archive.
    pub kernel_files: Vec<GuestFile>,
    /// The image of the start of the run disk, which holds the kernel's own modules.
    pub module_disk: PathBuf,
    /// The folders that may hold modules with DWARF. Each lists them in `modules.order`.
    pub module_folders: Vec<PathBuf>,
    /// See [`KernelSpec::lists_module_symbols`].
    pub module_symbols: Option<PathBuf>,
    /// The options that did not come out as [`KernelSpec::dotconfig`] has them, as `NAME=VALUE`.
    pub dotconfig_changes: Vec<String>,
    pub initramfs: PathBuf,
    /// A raw, sparse ext4 image with no partition table.
    pub root_disk: PathBuf,
    /// If this is set, the root disk has none of the packages that were asked for.
    pub added_packages: Option<AddedPackages>,
    pub kernel_args: String,
    /// What `uname -r` prints.
    pub kernel_version: String,
    pub has_secure_deallocation: bool,
}

/// Builds whatever the cache lacks. An unknown package is bad input.
pub fn build(cache: &Cache, spec: &GuestSpec) -> Result<Guest> {
    // The root disk comes first, so that a misspelt package is reported before a long kernel build.
    let added_packages = match spec.adds_small_packages && !spec.kernel.runs_systemd {
        true => added_packages::build(cache, &spec.packages)?,
        false => None,
    };
    let root_disk = match &spec.image {
        Some(image) => container::root_disk(cache, image)?,
        None if added_packages.is_some() => root_disk::build(cache, &[], false)?,
        None => root_disk::build(cache, &spec.packages, spec.kernel.runs_systemd)?,
    };
    let mut kernel = kernel::Kernel::build(cache, &spec.kernel)?;
    let initramfs = initramfs::build(cache, &kernel)?;
    if spec.kernel.features.contains(&Feature::Kexec) {
        (kernel.files).extend(kexec::files(cache, &kernel.image(), &initramfs)?);
    }
    Ok(Guest {
        initramfs,
        root_disk,
        added_packages,
        kernel: kernel.image(),
        module_disk: module_disk::build(cache, &kernel)?,
        module_symbols: (spec.kernel.lists_module_symbols)
            .then(|| module_disk::symbols(cache, &kernel))
            .transpose()?,
        dotconfig_changes: kernel.dotconfig_changes(&spec.kernel)?,
        has_secure_deallocation: kernel.has_secure_deallocation(),
        vmlinux: kernel.vmlinux,
        kernel_files: kernel.files,
        module_folders: kernel.module_folders,
        kernel_args: KERNEL_ARGS.join(" "),
        kernel_version: kernel.version,
    })
}

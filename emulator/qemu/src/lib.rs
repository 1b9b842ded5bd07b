//! Builds QEMU with linger's overlay and hooks.
//!
//! Each function builds its artefact on first use, and may run in parallel with any other build.

mod changes;
mod compile;
mod source;

use std::path::PathBuf;

use linger_build_cache::{Apt, Cache, DEBIAN_SUITE, Key, Result, files};

use compile::Variant;

/// The packages that the host needs to build QEMU.
pub const HOST_PACKAGES: [&str; 15] = [
    "bzip2",
    "gcc",
    "libc6-dev",
    "libglib2.0-dev",
    "make",
    "ninja-build",
    "patch",
    "pkg-config",
    "python3",
    "python3-setuptools",
    "python3-tomli",
    "python3-venv",
    "rsync",
    "xz-utils",
    "zlib1g-dev",
];

/// The patched QEMU, as a shared library.
pub fn library(cache: &Cache) -> Result<PathBuf> {
    Variant::library().binary(cache)
}

/// `qemu-system-x86_64` from the same source and flags, without linger's hooks or overlay.
pub fn baseline(cache: &Cache) -> Result<PathBuf> {
    Variant::baseline().binary(cache)
}

/// The version of QEMU in [`library`], such as `10.0.13`.
pub fn version(cache: &Cache) -> Result<String> {
    Variant::library().version(cache)
}

/// The folder of BIOS images and option ROMs, for QEMU's `-L` option.
pub fn firmware(cache: &Cache) -> Result<PathBuf> {
    const IMAGES: [(&str, &str); 4] = [
        ("usr/share/seabios", "bios-256k.bin"),
        ("usr/share/seabios", "vgabios-stdvga.bin"),
        ("usr/share/qemu", "linuxboot_dma.bin"),
        ("usr/share/qemu", "kvmvapic.bin"),
    ];
    let key = Key::new("firmware", "SeaBIOS and option ROMs")
        .input(DEBIAN_SUITE)
        .inputs(IMAGES.map(|(_, name)| name));
    cache.artefact(&key, "Fetching the firmware", |stage| {
        let unpacked = stage.scratch().join("unpacked");
        Apt::new(stage)?.unpack(&["seabios", "qemu-system-data"], &unpacked)?;
        IMAGES.into_iter().try_for_each(|(folder, name)| {
            files::copy(
                &unpacked.join(folder).join(name),
                &stage.output().join(name),
            )
        })
    })
}

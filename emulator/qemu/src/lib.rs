//! Builds QEMU with linger's overlay and hooks.
//!
//! Each function builds its artefact on first use, and may run beside any other build.

mod changes;
mod compile;
mod source;

use std::path::PathBuf;

use linger_build_cache::{Apt, Cache, DEBIAN_SUITE, Key, Result, files};

use compile::Variant;

/// Our patched QEMU, as a shared library.
pub fn library(cache: &Cache) -> Result<PathBuf> {
    Variant::library().binary(cache)
}

/// `qemu-system-x86_64` from the same source and flags, without our hooks or overlay.
pub fn baseline(cache: &Cache) -> Result<PathBuf> {
    Variant::baseline().binary(cache)
}

/// The version of QEMU in [`library`], such as `10.0.13`.
pub fn version(cache: &Cache) -> Result<String> {
    Variant::library().version(cache)
}

/// A folder for QEMU's `-L`.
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

//! Debian's own kernel.

use std::path::{Path, PathBuf};
use std::process::Command;

use linger_build_cache::{Apt, Cache, DEBIAN_SUITE, Key, Result, Stage, files};

/// Depends on the current kernel.
const METAPACKAGE: &str = "linux-image-amd64";

pub(crate) struct Kernel {
    pub image: PathBuf,
    pub vmlinux: PathBuf,
    pub modules: PathBuf,
    pub version: String,
}

pub(crate) fn debian(cache: &Cache) -> Result<Kernel> {
    let key = Key::new("kernel", "debian").inputs([DEBIAN_SUITE, METAPACKAGE]);
    let folder = cache.artefact(&key, "Fetching Debian's kernel", fetch)?;
    Ok(Kernel {
        image: folder.join("bzImage"),
        vmlinux: folder.join("vmlinux"),
        modules: folder.join("modules"),
        version: files::read_text(&folder.join("version"))?,
    })
}

fn fetch(stage: &Stage) -> Result<()> {
    let apt = Apt::new(stage)?;
    let dependencies = apt.dependencies(METAPACKAGE)?;
    let (package, version) = dependencies
        .iter()
        .find_map(|name| Some((name, name.strip_prefix("linux-image-")?)))
        .ok_or_else(|| stage.failure(format!("{METAPACKAGE} depends on no kernel")))?;
    let unpacked = stage.scratch().join("unpacked");
    apt.unpack(&[package], &unpacked)?;

    let output = stage.output();
    for (from, to) in [
        (format!("boot/vmlinuz-{version}"), "bzImage"),
        (format!("boot/config-{version}"), "config"),
        (format!("usr/lib/modules/{version}"), "modules"),
    ] {
        files::rename(&unpacked.join(from), &output.join(to))?;
    }
    files::write(&output.join("version"), version)?;
    unpack_vmlinux(stage, &output.join("bzImage"), &output.join("vmlinux"))
}

fn unpack_vmlinux(stage: &Stage, image: &Path, vmlinux: &Path) -> Result<()> {
    let image = files::read(image)?;
    let payload = payload(&image).ok_or_else(|| stage.failure("the kernel is not a bzImage"))?;
    let decompressor = match payload {
        [0xfd, b'7', b'z', b'X', b'Z', ..] => "xz",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "zstd",
        _ => return Err(stage.failure("the kernel is compressed with neither xz nor zstd")),
    };
    let compressed = stage.scratch().join("payload");
    files::write(&compressed, payload)?;
    let elf = stage.capture(Command::new(decompressor).arg("-dc").arg(compressed))?;
    files::write(vmlinux, elf)
}

/// The compressed kernel in a bzImage, by Linux's `Documentation/arch/x86/boot.rst`.
fn payload(image: &[u8]) -> Option<&[u8]> {
    const SETUP_SECTORS: usize = 0x1f1;
    const MAGIC: usize = 0x202;
    const PAYLOAD_OFFSET: usize = 0x248;
    const PAYLOAD_LENGTH: usize = 0x24c;
    const APPENDED_SIZE_BYTES: usize = 4;

    let word = |at: usize| image.get(at..)?.first_chunk::<4>().copied();
    let number = |at| Some(u32::from_le_bytes(word(at)?) as usize);
    if word(MAGIC)? != *b"HdrS" {
        return None;
    }
    let start = (usize::from(image[SETUP_SECTORS]) + 1) * 512 + number(PAYLOAD_OFFSET)?;
    let length = number(PAYLOAD_LENGTH)?.checked_sub(APPENDED_SIZE_BYTES)?;
    image.get(start..start + length)
}

//! Reads the bzImage format, as described in Linux's `Documentation/arch/x86/boot.rst`.

use std::ffi::CStr;
use std::path::Path;
use std::process::Command;

use linger_build_cache::{Error, Result, Stage, files};

const SETUP_SECTORS: usize = 0x1f1;
const HEADER: usize = 0x200;
const MAGIC: usize = 0x202;
const VERSION_OFFSET: usize = 0x20e;
const PAYLOAD_OFFSET: usize = 0x248;
const PAYLOAD_LENGTH: usize = 0x24c;
const APPENDED_SIZE_BYTES: usize = 4;

pub struct Image<'a> {
    /// The version string, such as `6.12.1 (user@host) #1 SMP Fri Dec 25 00:00:00 UTC 2026`.
    description: &'a str,
    payload: &'a [u8],
}

impl<'a> Image<'a> {
    pub fn parse(image: &'a [u8]) -> Option<Self> {
        let word = |at: usize| image.get(at..)?.first_chunk::<4>().copied();
        let number = |at| Some(u32::from_le_bytes(word(at)?) as usize);
        if word(MAGIC)? != *b"HdrS" {
            return None;
        }
        let start = (usize::from(image[SETUP_SECTORS]) + 1) * 512 + number(PAYLOAD_OFFSET)?;
        let description = image.get(HEADER + (number(VERSION_OFFSET)? & 0xffff)..)?;
        Some(Self {
            description: CStr::from_bytes_until_nul(description)
                .ok()?
                .to_str()
                .ok()?,
            payload: image.get(start..start + number(PAYLOAD_LENGTH)?)?,
        })
    }

    pub fn release(&self) -> &'a str {
        self.description.split(' ').next().unwrap_or_default()
    }

    /// Decompresses the ELF file inside the image. That file has no debug information.
    pub fn unpack(&self, stage: &Stage) -> Result<Vec<u8>> {
        // The kernel's build appends the uncompressed size to the stream, except with gzip, whose
        // format already ends in that size.
        let stream = &self.payload[..self.payload.len().saturating_sub(APPENDED_SIZE_BYTES)];
        let (decompressor, stream) = match self.payload {
            [0x1f, 0x8b, ..] => ("gzip", self.payload),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => ("xz", stream),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => ("zstd", stream),
            [0x02, 0x21, 0x4c, 0x18, ..] => ("lz4", stream),
            _ => {
                return Err(Error::BadInput(
                    "the kernel is not compressed with gzip, xz, zstd or lz4".into(),
                ));
            }
        };
        decompress(stage, decompressor, stream)
    }
}

fn decompress(stage: &Stage, decompressor: &str, stream: &[u8]) -> Result<Vec<u8>> {
    let path = stage.scratch().join("payload");
    files::write(&path, stream)?;
    stage.capture(Command::new(decompressor).arg("-dc").arg(path))
}

/// Fails unless `vmlinux` comes from the same build as the `unpacked` kernel. With another build's
/// symbols, linger would report the wrong owner for every copy of a secret.
pub fn check_same_build(unpacked: &[u8], vmlinux: &[u8], path: &Path) -> Result<()> {
    use object::{Object, ObjectSection};
    let notes = |elf| {
        object::File::parse(elf)
            .ok()?
            .section_by_name(".notes")?
            .data()
            .ok()
    };
    // The notes contain the build ID.
    match notes(vmlinux).is_some() && notes(vmlinux) == notes(unpacked) {
        true => Ok(()),
        false => Err(Error::BadInput(format!(
            "{} is not the vmlinux that this kernel was made from",
            path.display()
        ))),
    }
}

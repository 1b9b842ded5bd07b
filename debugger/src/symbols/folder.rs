//! The folder on the host into which the guest's code is exported.
//!
//! The guest chooses its paths and the contents of its files. So no name here is taken as it is.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSegment};

use crate::{Error, Result};

const MAX_NAME_BYTES: usize = 100;

pub struct Folder {
    path: PathBuf,
    file_count: usize,
}

impl Folder {
    pub fn new(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            file_count: 0,
        }
    }

    /// Where gdb looks for debug files by their build IDs.
    pub fn debug_root(&self) -> PathBuf {
        self.path.join("debug")
    }

    /// Writes a file that is named after the last part of `guest_path`, in a subfolder of its own.
    pub fn add(&mut self, guest_path: &str, contents: &[u8]) -> Result<PathBuf> {
        self.file_count += 1;
        let path = self
            .path
            .join(self.file_count.to_string())
            .join(plain_name(guest_path));
        create(&path, |path| fs::write(path, contents))?;
        Ok(path)
    }

    /// Puts a link to `debug_file` where gdb will look for that of `elf`, which lies at `exported`.
    pub fn link_debug_file(&self, elf: &[u8], exported: &Path, debug_file: &Path) -> Result<()> {
        let by_name = || {
            let (name, _) = object::File::parse(elf).ok()?.gnu_debuglink().ok()??;
            let name = plain_name(str::from_utf8(name).ok()?);
            Some(exported.with_file_name(".debug").join(name))
        };
        let by_id = build_id_path(elf).map(|it| self.debug_root().join(it));
        match by_id.or_else(by_name).filter(|link| !link.is_symlink()) {
            Some(link) => create(&link, |link| {
                symlink(std::path::absolute(debug_file)?, link)
            }),
            None => Ok(()),
        }
    }
}

fn create(path: &Path, make: impl FnOnce(&Path) -> std::io::Result<()>) -> Result<()> {
    (fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| make(path)))
        .map_err(|cause| Error::Host("write the guest's code for gdb", cause))
}

/// The path of a file's debug file, below a root such as /usr/lib/debug.
pub fn build_id_path(elf: &[u8]) -> Option<String> {
    let id = object::File::parse(elf).ok()?.build_id().ok()??;
    let (first, rest) = id
        .split_first()
        .filter(|_| 2 * id.len() <= MAX_NAME_BYTES)?;
    Some(format!(".build-id/{first:02x}/{}.debug", hex::encode(rest)))
}

/// Gives the offsets in the file of each segment, and the address that the file wants for it.
pub fn segments(elf: &[u8]) -> Option<Vec<(std::ops::Range<u64>, u64)>> {
    let describe = |segment: object::Segment| {
        let (offset, size) = segment.file_range();
        (offset..offset.saturating_add(size), segment.address())
    };
    Some(
        object::File::parse(elf)
            .ok()?
            .segments()
            .map(describe)
            .collect(),
    )
}

/// Makes the last part of a path safe as the name of a file, and as a word in a gdb command.
pub fn plain_name(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or_default().chars();
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "._+-".contains(it);
    let name = name
        .take(MAX_NAME_BYTES)
        .map(|it| if is_plain(it) { it } else { '_' });
    match String::from_iter(name) {
        name if name.trim_matches('.').is_empty() => "file".into(),
        name => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_from_the_guest_is_a_path_or_a_command() {
        let names = ["/usr/lib/libstdc++.so.6", "/a/..", "", "/x\nshell id|\"$y"];
        assert_eq!(
            names.map(plain_name),
            ["libstdc++.so.6", "file", "file", "x_shell_id___y"]
        );
    }
}

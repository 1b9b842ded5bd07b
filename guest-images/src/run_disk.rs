//! The run disk starts with the kernel's modules. After them comes a tar archive of one scenario's
//! files, which `linger-setup` unpacks in the guest after the boot.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};

use linger_build_cache::{Error, Result};
use tar::{Builder, EntryType, Header};

/// Where the archive starts on the disk. The kernel reads only the bytes before this offset while
/// it boots, so one booted machine serves every archive.
pub const RUN_DISK_OFFSET: u64 = 16 << 30;
pub const RUN_DISK_BYTES: u64 = 20 << 30;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GuestFile {
    /// The path from the guest's root, with or without a leading `/`. Missing parents are created.
    pub path: PathBuf,
    /// The permission bits. Any other bits are ignored.
    pub mode: u32,
    pub kind: FileKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FileKind {
    Regular(Vec<u8>),
    /// If the guest already has this folder, it keeps its mode and owner.
    Folder,
    Symlink(PathBuf),
}

/// A tar archive of `files`, all owned by root. Its bytes do not depend on the host or on the
/// order of the files, except that the later of two files with the same path replaces the earlier.
pub fn run_disk(files: &[GuestFile]) -> Result<Vec<u8>> {
    let mut by_path = BTreeMap::new();
    for file in files {
        by_path.insert(path_in_archive(file)?, file);
    }
    by_path.remove(Path::new(""));

    let mut archive = Builder::new(Vec::new());
    for (path, file) in by_path {
        append(&mut archive, &path, file).map_err(|cause| refusal(file, &cause.to_string()))?;
    }
    let archive = archive.into_inner().expect("writing to a Vec cannot fail");
    if archive.len() as u64 > RUN_DISK_BYTES - RUN_DISK_OFFSET {
        return Err(Error::BadInput(format!(
            "the guest's files take {} MiB, and must take less than {} MiB; leave some out",
            archive.len() >> 20,
            (RUN_DISK_BYTES - RUN_DISK_OFFSET) >> 20,
        )));
    }
    Ok(archive)
}

fn path_in_archive(file: &GuestFile) -> Result<PathBuf> {
    if file.path.as_os_str().as_encoded_bytes().contains(&0) {
        return Err(refusal(file, "a path cannot hold a zero byte"));
    }
    let mut path = PathBuf::new();
    for part in file.path.components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::ParentDir => return Err(refusal(file, "write its path without `..`")),
            _ => {}
        }
    }
    if path.as_os_str().is_empty() && file.kind != FileKind::Folder {
        return Err(refusal(file, "its path has no file name"));
    }
    Ok(path)
}

fn append(archive: &mut Builder<Vec<u8>>, path: &Path, file: &GuestFile) -> io::Result<()> {
    let mut header = Header::new_gnu();
    header.set_mode(file.mode & 0o7777);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header.set_size(0);
    match &file.kind {
        FileKind::Regular(contents) => {
            header.set_entry_type(EntryType::Regular);
            header.set_size(contents.len() as u64);
            archive.append_data(&mut header, path, contents.as_slice())
        }
        FileKind::Folder => {
            header.set_entry_type(EntryType::Directory);
            archive.append_data(&mut header, path, io::empty())
        }
        FileKind::Symlink(target) => {
            header.set_entry_type(EntryType::Symlink);
            archive.append_link(&mut header, path, target)
        }
    }
}

fn refusal(file: &GuestFile, why: &str) -> Error {
    let path = file.path.display();
    Error::BadInput(format!("cannot put `{path}` in the guest: {why}"))
}

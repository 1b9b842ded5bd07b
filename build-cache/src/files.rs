//! File operations whose errors name the file.

use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::{IoContext, Result};

/// Flushing the whole file system also waits for the output of every other build and compiler, so
/// it is only worthwhile for a folder with more files than this.
const MAX_FILES_FLUSHED_SINGLY: usize = 64;

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).cannot("create", path)
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).cannot("read", path)
}

pub fn read_text(path: &Path) -> Result<String> {
    fs::read_to_string(path).cannot("read", path)
}

/// Writes a file, and creates missing parent folders. An existing file is replaced and not written
/// into, so its other hard links do not change.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    if let Some(parent) = path.parent() {
        create_folder(parent)?;
    }
    if path.symlink_metadata().is_ok() {
        fs::remove_file(path).cannot("replace", path)?;
    }
    fs::write(path, contents).cannot("write", path)
}

pub fn set_mode(path: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode)).cannot("set the mode of", path)
}

pub fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::copy(from, to).map(drop).cannot("copy", from)
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).cannot("move", from)
}

/// The paths of a folder's entries, sorted by name.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).cannot("list", folder)? {
        paths.push(entry.cannot("list", folder)?.path());
    }
    paths.sort();
    Ok(paths)
}

/// Removes a folder if it exists, even if it contains read-only folders.
pub fn remove_folder(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            for entry in WalkDir::new(folder).into_iter().flatten() {
                if entry.file_type().is_dir() {
                    set_mode(entry.path(), 0o700)?;
                }
            }
            fs::remove_dir_all(folder).cannot("remove", folder)
        }
        result => result.cannot("remove", folder),
    }
}

/// Writes everything in `folder` to disk, so that it survives a power cut.
pub(crate) fn flush_folder(folder: &Path) -> Result<()> {
    let walk = WalkDir::new(folder).into_iter();
    let entries = Vec::from_iter(walk.take(MAX_FILES_FLUSHED_SINGLY + 1));
    let flush_singly = |entry: walkdir::Result<DirEntry>| {
        let entry = entry?;
        match entry.file_type().is_file() || entry.file_type().is_dir() {
            true => File::open(entry.path())?.sync_all(),
            false => Ok(()),
        }
    };
    if entries.len() <= MAX_FILES_FLUSHED_SINGLY {
        match entries.into_iter().try_for_each(flush_singly) {
            // A file that its owner may not read cannot be opened, but `syncfs` covers it.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
            result => return result.cannot("write out", folder),
        }
    }
    let handle = File::open(folder).cannot("open", folder)?;
    rustix::fs::syncfs(handle).cannot("write out", folder)
}

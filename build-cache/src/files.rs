//! File operations whose errors name the file.

use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::{IoContext, Result};

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).cannot("create", path)
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).cannot("read", path)
}

pub fn read_text(path: &Path) -> Result<String> {
    fs::read_to_string(path).cannot("read", path)
}

/// Makes missing parents. An existing file is replaced, so its other hard links do not change.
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

/// What a folder holds, in name order.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).cannot("list", folder)? {
        paths.push(entry.cannot("list", folder)?.path());
    }
    paths.sort();
    Ok(paths)
}

/// Removes a folder if it exists, with any read-only folders in it.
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

/// Waits until all that is in `folder` would survive a power cut.
pub(crate) fn flush_folder(folder: &Path) -> Result<()> {
    let handle = File::open(folder).cannot("open", folder)?;
    rustix::fs::syncfs(handle).cannot("write out", folder)
}

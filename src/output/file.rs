//! Writes an answer that may hold secrets to the file that the user named.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{self, Path, PathBuf};

use tempfile::NamedTempFile;

use super::print;
use crate::failure::{Failure, Result};

const MODE: u32 = 0o600;
/// The most symbolic links that Linux follows in one path.
const MAX_LINKS: usize = 40;

enum Destination {
    /// A temporary file, which takes this name once it is complete. It has mode 0600 from the start.
    Replacement(NamedTempFile, PathBuf),
    /// Something that cannot be replaced: a pipe, a device, or a file in a read-only folder.
    InPlace(File),
}

/// Writes a file that only its owner can read, or standard output if the name is `-`. It refuses
/// to overwrite the store. A write that fails leaves no file, and keeps the one that was there.
pub fn write_private(output: &Path, store: &Path, contents: &[u8]) -> Result {
    if output == "-" {
        return print(contents);
    }
    let cannot_write = |cause| cannot_write(output, cause);
    PrivateFile::create(output, store)?
        .write_with(|file| file.write_all(contents).map_err(cannot_write))
}

/// A file as [`write_private`] makes it, for contents that are too large to hold in memory.
pub struct PrivateFile<'a> {
    name: &'a Path,
    destination: Destination,
}

impl<'a> PrivateFile<'a> {
    pub fn create(output: &'a Path, store: &Path) -> Result<Self> {
        let name = output.display();
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        if output == store || identity(output).is_some_and(|file| Some(file) == identity(store)) {
            return Err(Failure::bad_input(format!(
                "{name} is the store; name another file"
            )));
        }
        Ok(Self {
            name: output,
            destination: Destination::open(output)
                .map_err(|cause| Failure::bad_input(format!("cannot create {name}: {cause}")))?,
        })
    }

    /// `fill` is given the empty file.
    pub fn write_with<T>(mut self, fill: impl FnOnce(&mut File) -> Result<T>) -> Result<T> {
        let cannot_write = |cause| cannot_write(self.name, cause);
        let result = fill(self.destination.empty_file().map_err(cannot_write)?)?;
        self.destination.finish().map_err(cannot_write)?;
        Ok(result)
    }
}

/// Whether two names stand for one file, which need not exist yet.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let place = |path: &Path| {
        let path = without_links(path).ok()?;
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    a == b || place(a).is_some_and(|it| Some(it) == place(b))
}

fn cannot_write(output: &Path, cause: io::Error) -> Failure {
    Failure::no_verdict(format!("cannot write {}: {cause}", output.display()))
}

impl Destination {
    fn open(output: &Path) -> io::Result<Self> {
        let existing = match OpenOptions::new().write(true).open(output) {
            Ok(file) if !file.metadata()?.is_file() => return Ok(Self::InPlace(file)),
            Ok(file) => Some(file),
            Err(cause) if cause.kind() == ErrorKind::NotFound => None,
            Err(cause) => return Err(cause),
        };
        let replacement = without_links(output).and_then(|path| {
            let file = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
            Ok(Self::Replacement(file, path))
        });
        let is_fixed = |cause: &io::Error| {
            use ErrorKind::{PermissionDenied, ReadOnlyFilesystem, Unsupported};
            matches!(
                cause.kind(),
                PermissionDenied | ReadOnlyFilesystem | Unsupported
            )
        };
        match (replacement, existing) {
            (Err(cause), Some(file)) if is_fixed(&cause) => Ok(Self::InPlace(file)),
            // The error's own text would name the temporary file.
            (replacement, _) => replacement.map_err(|cause| cause.kind().into()),
        }
    }

    fn empty_file(&mut self) -> io::Result<&mut File> {
        match self {
            Self::Replacement(file, _) => Ok(file.as_file_mut()),
            Self::InPlace(file) => {
                if file.metadata()?.is_file() {
                    file.set_permissions(Permissions::from_mode(MODE))?;
                    file.set_len(0)?;
                }
                Ok(file)
            }
        }
    }

    fn finish(self) -> io::Result<()> {
        let Self::Replacement(file, path) = self else {
            return Ok(());
        };
        match file.persist(&path) {
            // A file that is mounted on its own, as in a container, cannot be renamed over.
            Err(failure) if failure.error.kind() == ErrorKind::ResourceBusy => {
                let mut mounted = Self::InPlace(OpenOptions::new().write(true).open(path)?);
                io::copy(&mut failure.file.reopen()?, mounted.empty_file()?).map(drop)
            }
            renamed => renamed.map(drop).map_err(|failure| failure.error),
        }
    }
}

/// Follows symbolic links, so that the file is replaced and not the link. It refuses a link in
/// /proc, as `/dev/stdout` leads to, which stands for an open file and not for a name.
pub fn without_links(output: &Path) -> io::Result<PathBuf> {
    let mut path = path::absolute(output)?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else {
            break;
        };
        let folder = path.parent().unwrap_or(&path).canonicalize()?;
        if folder.starts_with("/proc") {
            return Err(ErrorKind::Unsupported.into());
        }
        path = folder.join(target);
    }
    Ok(path)
}

//! Looks at the store's file without SQLite, which may write to a database as it opens or closes it.
//!
//! SQLite guards a transaction with POSIX locks. When a process closes any descriptor of a file, it
//! loses all its locks on that file, even those that another thread took. Another process would then
//! take the live journal for a crashed one, and roll it back. So only this module opens a store's
//! file, and it never closes one that still has a name.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use rustix::fs::{Access, AtFlags, CWD};

use super::schema::{APPLICATION_ID, FORMAT_VERSION, OLDEST_FORMAT};
use crate::error::{Error, Result};

/// Only the owner may read a store, because its rows contain secrets.
const MODE: u32 = 0o600;

static KEPT_OPEN: Mutex<Vec<Arc<File>>> = Mutex::new(Vec::new());

#[derive(PartialEq, Eq)]
pub(crate) enum Contents {
    Missing,
    Empty,
    Store,
}

pub(crate) fn inaccessible(path: &Path) -> impl Fn(io::Error) -> Error {
    |cause| Error::Inaccessible {
        path: path.to_owned(),
        cause,
    }
}

pub(crate) fn identify(path: &Path) -> Result<Contents> {
    const HEADER_BYTES: usize = 100;
    const USER_VERSION_AT: usize = 60;
    const APPLICATION_ID_AT: usize = 68;

    match fs::metadata(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Contents::Missing),
        Err(cause) => return Err(inaccessible(path)(cause)),
        Ok(metadata) if !metadata.is_file() => return Err(Error::NotAStore(path.to_owned())),
        Ok(_) => {}
    }
    let mut header = [0; HEADER_BYTES];
    let length = open_for_good(path, OpenOptions::new().read(true))
        .and_then(|file| file.read_at(&mut header, 0))
        .map_err(inaccessible(path))?;
    let header = &header[..length];
    if header.is_empty() {
        return Ok(Contents::Empty);
    }
    let number_at = |offset| Some(i32::from_be_bytes(*header.get(offset..)?.first_chunk()?));
    let is_sqlite = header.starts_with(b"SQLite format 3\0");
    match (number_at(APPLICATION_ID_AT), number_at(USER_VERSION_AT)) {
        (Some(APPLICATION_ID), Some(found)) if is_sqlite => {
            refuse_other_format(path, found).map(|()| Contents::Store)
        }
        _ => Err(Error::NotAStore(path.to_owned())),
    }
}

pub(super) fn refuse_other_format(path: &Path, found: i32) -> Result<()> {
    match found {
        OLDEST_FORMAT..=FORMAT_VERSION => Ok(()),
        _ => Err(Error::OtherFormat {
            path: path.to_owned(),
            found,
            known: FORMAT_VERSION,
        }),
    }
}

/// Creates the file if it is missing, and lets only its owner read it.
pub(super) fn make_private(path: &Path) -> Result<()> {
    let mut options = OpenOptions::new();
    open_for_good(
        path,
        options.read(true).append(true).create(true).mode(MODE),
    )
    .and_then(|file| file.set_permissions(Permissions::from_mode(MODE)))
    .map_err(inaccessible(path))
}

pub(crate) fn check_is_writable(path: &Path) -> Result<()> {
    rustix::fs::accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS)
        .map_err(|cause| inaccessible(path)(cause.into()))
}

/// Opens the file, or returns the descriptor that an earlier call opened.
fn open_for_good(path: &Path, options: &OpenOptions) -> io::Result<Arc<File>> {
    let identity = |metadata: io::Result<Metadata>| metadata.ok().map(|it| (it.dev(), it.ino()));
    let mut kept = KEPT_OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    kept.retain(|file| !file.metadata().is_ok_and(|it| it.nlink() == 0));
    if let Some(wanted) = identity(fs::metadata(path))
        && let Some(file) = kept
            .iter()
            .find(|it| identity(it.metadata()) == Some(wanted))
    {
        return Ok(file.clone());
    }
    let file = Arc::new(options.open(path)?);
    kept.push(file.clone());
    Ok(file)
}

//! Reads the file that `--baseline` names, and updates it.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use linger_queries::baseline::{Baseline, Changes, MAX_FILE_BYTES, Review};
use tempfile::{Builder, NamedTempFile};

use crate::failure::{Failure, Result};
use crate::output::without_links;

/// The file holds no secret, and is meant to be committed. The user's umask applies.
const MODE: u32 = 0o666;

/// A missing file is an error, unless it is about to be written. A mistyped name would otherwise look
/// like a flood of new findings.
pub fn read(path: &Path, will_update: bool) -> Result<Baseline> {
    let name = path.display();
    if will_update {
        let is_writable = target(path).and_then(|it| replacement(&it));
        is_writable.map_err(|cause| Failure::bad_input(cannot_write(path, &cause)))?;
    }
    let mut bytes = Vec::new();
    match File::open(path).and_then(|it| it.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
    {
        Err(cause) if cause.kind() == ErrorKind::NotFound && !will_update => {
            Err(Failure::bad_input(format!(
                "there is no baseline at {name}; add --update-baseline to make one"
            )))
        }
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Failure::bad_input(format!(
            "cannot read the baseline {name}: {cause}"
        ))),
        _ => Ok(Baseline::parse(path, &bytes)?),
    }
}

/// Other shards may update the file at the same time, so it is read again under a lock. It is replaced
/// whole or not at all.
pub fn update(path: &Path, reviews: &[&Review]) -> Result<Changes> {
    let failure = |cause: io::Error| Failure::no_verdict(cannot_write(path, &cause));
    let target = target(path).map_err(failure)?;
    // The lock is on the folder, because the file's own would be lost when it is replaced.
    let folder = File::open(target.parent().unwrap_or(&target)).map_err(failure)?;
    folder.lock().map_err(failure)?;
    let changes = read(path, true).and_then(|it| Ok(it.updated(reviews)?));
    let changes = changes.map_err(|it| Failure::no_verdict(it.message))?;
    if changes.text.len() > MAX_FILE_BYTES {
        return Err(failure(ErrorKind::FileTooLarge.into()));
    }
    let old = fs::read(&target).unwrap_or_default();
    let text = match old.windows(2).any(|it| it == b"\r\n") {
        true => changes.text.replace('\n', "\r\n"),
        false => changes.text.clone(),
    };
    if text.as_bytes() != old {
        let write = || {
            let mut file = replacement(&target)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(&target).map_err(|it| it.error)
        };
        write().map_err(failure)?;
    }
    Ok(changes)
}

fn target(path: &Path) -> io::Result<PathBuf> {
    match path.metadata() {
        Ok(found) if !found.is_file() => Err(io::Error::other("it is not a regular file")),
        _ => without_links(&path::absolute(path)?),
    }
}

fn replacement(target: &Path) -> io::Result<NamedTempFile> {
    let file = (Builder::new().permissions(Permissions::from_mode(MODE)))
        .tempfile_in(target.parent().unwrap_or(target))
        // The error's own text would name the temporary file.
        .map_err(|cause| io::Error::from(cause.kind()))?;
    if let Ok(old) = target.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    Ok(file)
}

fn cannot_write(path: &Path, cause: &io::Error) -> String {
    format!("cannot write the baseline {}: {cause}", path.display())
}

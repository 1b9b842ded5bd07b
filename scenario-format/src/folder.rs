//! The folder that a scenario's paths are relative to: on disk, or embedded in the program.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::limits;

/// A file to add to the guest's root file system.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GuestFile {
    /// An absolute path in the guest.
    pub path: PathBuf,
    pub mode: u32,
    pub contents: Vec<u8>,
    /// The file on the host that this is a copy of.
    pub original: Option<PathBuf>,
}

impl GuestFile {
    /// Only the executable bit carries over, so that the host's umask cannot change a run.
    pub(crate) fn new(relative: &Path, executable: bool, contents: Vec<u8>) -> Self {
        Self {
            path: Path::new("/").join(relative),
            mode: if executable { 0o755 } else { 0o644 },
            contents,
            original: None,
        }
    }

    pub(crate) fn copied_from(self, on_host: &Path) -> Self {
        Self {
            original: std::path::absolute(on_host).ok(),
            ..self
        }
    }
}

struct Embedded {
    path: &'static str,
    executable: bool,
    contents: &'static [u8],
}

static EMBEDDED: &[Embedded] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

pub fn built_in_names() -> Vec<&'static str> {
    EMBEDDED
        .iter()
        .filter_map(|file| file.path.strip_suffix(".toml"))
        .filter(|name| !name.contains('/'))
        .collect()
}

#[derive(Clone)]
pub(crate) enum Folder {
    BuiltIn,
    OnDisk(PathBuf),
}

impl Folder {
    /// Returns the full path on the host. For a built-in scenario, it is only good for messages.
    pub fn locate(&self, relative: impl AsRef<Path>) -> PathBuf {
        match self {
            Self::BuiltIn => Path::new("<built-in>").join(relative),
            Self::OnDisk(folder) => folder.join(relative),
        }
    }

    pub fn read(&self, relative: &Path, limit: usize) -> io::Result<Vec<u8>> {
        match self {
            Self::BuiltIn => EMBEDDED
                .iter()
                .find(|file| Path::new(file.path) == relative)
                .map(|file| file.contents.to_vec())
                .ok_or_else(|| io::ErrorKind::NotFound.into()),
            Self::OnDisk(folder) => read_up_to(&folder.join(relative), limit),
        }
    }

    /// Reads a file, or every file under a folder, and places the result at `guest`.
    pub fn copy(&self, relative: &Path, guest: &Path) -> io::Result<Vec<GuestFile>> {
        let on_host = self.locate(relative);
        if matches!(self, Self::OnDisk(_)) && on_host.is_file() {
            let is_executable = on_host.metadata()?.permissions().mode() & 0o100 != 0;
            let contents = self.read(relative, limits::GUEST_FILE_BYTES)?;
            return Ok(vec![
                GuestFile::new(guest, is_executable, contents).copied_from(&on_host),
            ]);
        }
        let moved = self.tree(relative)?.into_iter().map(|file| GuestFile {
            path: guest.join(file.path.strip_prefix("/").unwrap_or(&file.path)),
            ..file
        });
        Ok(moved.collect())
    }

    /// Reads every file under `relative`, in a fixed order.
    pub fn tree(&self, relative: &Path) -> io::Result<Vec<GuestFile>> {
        match self {
            Self::BuiltIn => embedded_tree(relative),
            Self::OnDisk(folder) => tree_on_disk(&folder.join(relative)),
        }
    }
}

fn read_up_to(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    File::open(path)?
        .take(limit as u64 + 1)
        .read_to_end(&mut contents)?;
    if contents.len() > limit {
        return Err(io::Error::other(format!(
            "it is longer than the limit of {limit} bytes"
        )));
    }
    Ok(contents)
}

fn embedded_tree(root: &Path) -> io::Result<Vec<GuestFile>> {
    let files: Vec<_> = EMBEDDED
        .iter()
        .filter_map(|file| {
            let path = Path::new(file.path).strip_prefix(root).ok()?;
            Some(GuestFile::new(path, file.executable, file.contents.into()))
        })
        .collect();
    if files.is_empty() {
        return Err(io::ErrorKind::NotFound.into());
    }
    Ok(files)
}

fn tree_on_disk(root: &Path) -> io::Result<Vec<GuestFile>> {
    if !root.metadata()?.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    // Add up the sizes first, so that a folder that is too large is refused before it is read.
    let mut found = Vec::new();
    let mut total_bytes = 0;
    for entry in WalkDir::new(root).follow_links(true).sort_by_file_name() {
        let entry = entry?;
        let metadata = entry.metadata()?;
        if metadata.is_dir() {
            continue;
        }
        if !metadata.is_file() {
            let path = entry.path().display();
            return Err(io::Error::other(format!("{path} is not a regular file")));
        }
        total_bytes += metadata.len();
        found.push((entry.into_path(), metadata.permissions().mode()));
        if found.len() > limits::GUEST_FILES || total_bytes > limits::GUEST_FILE_BYTES as u64 {
            return Err(io::Error::other(format!(
                "it holds more than the limit of {} files or {} MiB",
                limits::GUEST_FILES,
                limits::GUEST_FILE_BYTES >> 20
            )));
        }
    }
    found
        .iter()
        .map(|(path, mode)| {
            let contents = read_up_to(path, limits::GUEST_FILE_BYTES)
                .map_err(|cause| io::Error::other(format!("{}: {cause}", path.display())))?;
            let relative = path.strip_prefix(root).map_err(io::Error::other)?;
            Ok(GuestFile::new(relative, mode & 0o100 != 0, contents).copied_from(path))
        })
        .collect()
}

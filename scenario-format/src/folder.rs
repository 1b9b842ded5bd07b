//! The folder that a scenario's paths are relative to: on disk, or embedded in the program.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::error::Parsed;
use crate::fields::{Field, Table};
use crate::limits;

/// A file to add to the guest's root file system.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GuestFile {
    /// An absolute path in the guest.
    pub path: PathBuf,
    pub mode: u32,
    pub kind: FileKind,
    /// This is empty for a folder or a link.
    pub contents: Vec<u8>,
    /// The file on the host that this is a copy of.
    pub original: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FileKind {
    Regular,
    Folder,
    Symlink(PathBuf),
}

/// How much of a folder's form its copy keeps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fidelity {
    /// Only files, and whether they are executable. Links are followed.
    Contents,
    /// Also modes, links and empty folders.
    Exact,
    /// Like `Exact`, but a link that leaves the folder is followed, as the guest lacks its target.
    SelfContained,
}

impl Fidelity {
    pub fn asked_for(table: &Table) -> Parsed<Self> {
        Ok(match table.optional("preserve", Field::boolean)? {
            Some(true) => Self::Exact,
            _ => Self::Contents,
        })
    }
}

impl GuestFile {
    /// Only the executable bit carries over, so that the host's umask cannot change a run.
    pub(crate) fn new(relative: &Path, executable: bool, contents: Vec<u8>) -> Self {
        Self {
            path: Path::new("/").join(relative),
            mode: if executable { 0o755 } else { 0o644 },
            kind: FileKind::Regular,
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
    pub fn copy(
        &self,
        relative: &Path,
        guest: &Path,
        fidelity: Fidelity,
    ) -> io::Result<Vec<GuestFile>> {
        let files = match self {
            Self::BuiltIn => embedded_tree(relative)?,
            Self::OnDisk(folder) => copy_from_disk(&folder.join(relative), fidelity)?,
        };
        let moved = files.into_iter().map(|file| GuestFile {
            path: guest
                .components()
                .chain(file.path.components().skip(1))
                .collect(),
            ..file
        });
        Ok(moved.collect())
    }

    /// Reads every file under `relative`, in a fixed order.
    pub fn tree(&self, relative: &Path, fidelity: Fidelity) -> io::Result<Vec<GuestFile>> {
        if matches!(self, Self::OnDisk(_)) && !self.locate(relative).metadata()?.is_dir() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        self.copy(relative, "/".as_ref(), fidelity)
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

/// Gives `root` itself the path `/`. It is followed even if it is a link.
fn copy_from_disk(root: &Path, fidelity: Fidelity) -> io::Result<Vec<GuestFile>> {
    root.metadata()?;
    let whole = root.canonicalize()?;
    // Add up the sizes first, so that a folder that is too large is refused before it is read.
    let mut found = Vec::new();
    let mut total_bytes = 0;
    let walk = WalkDir::new(root).follow_links(fidelity != Fidelity::Exact);
    let mut walk = walk.sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        // A link that dangles or loops cannot be followed, so it stays a link.
        let (path, is_followed) = match entry {
            Ok(entry) => (entry.path().to_owned(), !entry.file_type().is_symlink()),
            Err(ref error)
                if fidelity == Fidelity::SelfContained
                    && let Some(path) = error.path().filter(|it| it.is_symlink()) =>
            {
                (path.to_owned(), false)
            }
            Err(error) => return Err(error.into()),
        };
        let is_link = path != root && path.is_symlink();
        let stays_inside = || {
            let is_inside = |it: &Path| it.canonicalize().is_ok_and(|it| it.starts_with(&whole));
            is_inside(&path)
                && path
                    .read_link()
                    .is_ok_and(|target| path.with_file_name(target).parent().is_some_and(is_inside))
        };
        let is_kept =
            is_link && (!is_followed || fidelity == Fidelity::SelfContained && stays_inside());
        let metadata = if is_kept {
            path.symlink_metadata()?
        } else {
            path.metadata()?
        };
        let kind = if is_kept {
            if is_followed && path.is_dir() {
                walk.skip_current_dir();
            }
            FileKind::Symlink(path.read_link()?)
        } else if metadata.is_file() {
            total_bytes += metadata.len();
            FileKind::Regular
        } else if !metadata.is_dir() {
            return Err(io::Error::other(format!(
                "{} is not a regular file",
                path.display()
            )));
        } else if fidelity == Fidelity::Contents {
            continue;
        } else {
            FileKind::Folder
        };
        found.push((path, kind, metadata.permissions().mode()));
        if found.len() > limits::GUEST_FILES || total_bytes > limits::GUEST_FILE_BYTES as u64 {
            return Err(io::Error::other(format!(
                "it holds more than the limit of {} files or {} MiB",
                limits::GUEST_FILES,
                limits::GUEST_FILE_BYTES >> 20
            )));
        }
    }
    let read = found.into_iter().map(|(path, kind, mode)| {
        let relative = path.strip_prefix(root).map_err(io::Error::other)?;
        let mut file = GuestFile::new(relative, mode & 0o100 != 0, Vec::new());
        if kind == FileKind::Regular {
            file.contents = read_up_to(&path, limits::GUEST_FILE_BYTES)
                .map_err(|cause| io::Error::other(format!("{}: {cause}", path.display())))?;
            file = file.copied_from(&path);
        }
        if fidelity != Fidelity::Contents {
            file.mode = mode & 0o7777;
        }
        Ok(GuestFile { kind, ..file })
    });
    read.collect()
}

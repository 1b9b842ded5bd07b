//! The record of an entry's files, against which the entry is checked for damage.
//!
//! Each use of an entry compares sizes and modification times, and reads a file only if its time
//! has changed. A large tree is recorded only down to the depth at which that is still cheap.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;

use crate::{IoContext, Result, files};

/// A level of the tree below the first is recorded only if the total stays within this.
const MAX_ITEMS: usize = 256;
const BLOCK_BYTES: usize = 4096;
const CHUNK_BYTES: usize = 64 * BLOCK_BYTES;
/// The last line, which shows that the record itself is complete.
const END: &str = "end\n";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Manifest(Vec<Item>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Item {
    /// The path within the entry's files.
    path: String,
    /// Only a regular file has a size.
    bytes: Option<u64>,
    modified_ns: i128,
    checksum: Option<u32>,
}

/// Which files a comparison reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reading {
    ModifiedFiles,
    AllFiles,
}

impl Manifest {
    /// Records the files in `folder` without reading them.
    pub fn of_sizes(folder: &Path) -> Result<Self> {
        let (mut items, mut level) = (Vec::new(), files::list(folder)?);
        while !level.is_empty() && (items.is_empty() || items.len() + level.len() <= MAX_ITEMS) {
            for path in std::mem::take(&mut level) {
                let within = path.strip_prefix(folder).ok().and_then(Path::to_str);
                let Some(within) = within.filter(|it| !it.contains('\n')) else {
                    continue;
                };
                let metadata = path.symlink_metadata().cannot("inspect", &path)?;
                if metadata.is_dir() {
                    // A package may contain a folder that its owner cannot list.
                    level.extend(files::list(&path).unwrap_or_default());
                }
                items.push(Item {
                    path: within.to_owned(),
                    bytes: metadata.is_file().then_some(metadata.len()),
                    modified_ns: modified_ns(&metadata),
                    checksum: None,
                });
            }
        }
        Ok(Self(items))
    }

    /// Records the files in `folder`, with the checksum of each one that can be read.
    pub fn of_contents(folder: &Path) -> Result<Self> {
        let mut manifest = Self::of_sizes(folder)?;
        for item in manifest.0.iter_mut().filter(|item| item.bytes.is_some()) {
            item.checksum = checksum(&folder.join(&item.path)).ok();
        }
        Ok(manifest)
    }

    /// Returns this record with the present times of the files in `folder`, or says how one of
    /// those files differs from it.
    pub fn compare(&self, folder: &Path, reading: Reading) -> std::result::Result<Self, String> {
        let items = self.0.iter().map(|item| item.compare(folder, reading));
        items.collect::<std::result::Result<_, _>>().map(Self)
    }

    pub fn has_same_contents(&self, other: &Self) -> bool {
        fn contents(item: &Item) -> impl PartialEq {
            (&item.path, item.bytes, item.checksum)
        }
        (self.0.iter().map(contents)).eq(other.0.iter().map(contents))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let lines = text.strip_suffix(END)?.split_terminator('\n');
        lines.map(Item::parse).collect::<Option<_>>().map(Self)
    }

    /// Replaces the file at `path` in one step, so that no reader sees half of a record.
    pub fn save(&self, path: &Path) -> Result<()> {
        let text = String::from_iter(self.0.iter().map(Item::line)) + END;
        // Caches that link to one entry have locks of their own, so each process has its own draft.
        let draft = path.with_extension(std::process::id().to_string());
        files::write(&draft, text)?;
        (File::open(&draft).and_then(|file| file.sync_all())).cannot("write out", &draft)?;
        files::rename(&draft, path)
    }
}

impl Item {
    fn compare(&self, folder: &Path, reading: Reading) -> std::result::Result<Self, String> {
        let (name, path) = (&self.path, folder.join(&self.path));
        let unreadable = |error: io::Error| match error.kind() {
            ErrorKind::NotFound => format!("{name} is missing"),
            _ => format!("{name} cannot be read: {error}"),
        };
        let metadata = fs::symlink_metadata(&path).map_err(unreadable)?;
        match (self.bytes, metadata.is_file().then_some(metadata.len())) {
            (expected, found) if expected == found => {}
            (Some(expected), Some(found)) => {
                return Err(format!("{name} has {found} bytes instead of {expected}"));
            }
            _ => return Err(format!("{name} is the wrong kind of file")),
        }
        let mut present = self.clone();
        if let Some(expected) = self.checksum {
            present.modified_ns = modified_ns(&metadata);
            let is_read = reading == Reading::AllFiles || present != *self;
            if is_read && checksum(&path).map_err(unreadable)? != expected {
                return Err(format!("the contents of {name} have changed"));
            }
        }
        Ok(present)
    }

    fn line(&self) -> String {
        let or_dash = |number: Option<u64>| number.map_or("-".into(), |it| it.to_string());
        let (bytes, checksum) = (or_dash(self.bytes), or_dash(self.checksum.map(u64::from)));
        format!("{bytes} {} {checksum} {}\n", self.modified_ns, self.path)
    }

    fn parse(line: &str) -> Option<Self> {
        fn optional<T: std::str::FromStr>(word: &str) -> Option<Option<T>> {
            match word {
                "-" => Some(None),
                _ => word.parse().ok().map(Some),
            }
        }
        let mut words = line.splitn(4, ' ');
        Some(Self {
            bytes: optional(words.next()?)?,
            modified_ns: words.next()?.parse().ok()?,
            checksum: optional(words.next()?)?,
            path: words.next()?.to_owned(),
        })
    }
}

fn modified_ns(metadata: &Metadata) -> i128 {
    i128::from(metadata.mtime()) * 1_000_000_000 + i128::from(metadata.mtime_nsec())
}

/// Returns the CRC of the blocks that are not all zero, and of their offsets. The gigabytes of
/// holes in a disk image thus cost nothing, and a copy that fills them has the same checksum.
fn checksum(path: &Path) -> io::Result<u32> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let (mut crc, mut buffer, mut at) = (crc32fast::Hasher::new(), vec![0; CHUNK_BYTES], 0);
    while at < size {
        at = match seek(&file, SeekFrom::Data(at)) {
            Ok(data) => (data - data % BLOCK_BYTES as u64).min(size),
            Err(Errno::NXIO) => break,
            // This file system cannot find holes.
            Err(_) => at,
        };
        let chunk = &mut buffer[..(size - at).min(CHUNK_BYTES as u64) as usize];
        file.read_exact_at(chunk, at)?;
        for block in chunk.chunks(BLOCK_BYTES) {
            if *block != [0; BLOCK_BYTES][..block.len()] {
                crc.update(&at.to_le_bytes());
                crc.update(block);
            }
            at += block.len() as u64;
        }
    }
    Ok(crc.finalize())
}

//! Lays one layer over a tree.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tar::{Archive, Entry, EntryType};

use crate::tree::{self, Kind, Node, Tree};
use crate::{bad, blame, limits, shown};

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..wh..opq";
const CAPABILITIES: &[u8] = b"SCHILY.xattr.security.capability";
const MAX_CAPABILITY_BYTES: usize = 24;
const MAX_PATH_BYTES: usize = 4096;

/// The folder with the contents of all files, and what has been used of the limits.
pub struct Spool<'a> {
    folder: &'a Path,
    files: usize,
    entries: usize,
    bytes: u64,
}

impl<'a> Spool<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self {
            folder,
            files: 0,
            entries: 0,
            bytes: 0,
        }
    }

    fn count(&mut self, size: u64) -> io::Result<()> {
        (self.entries, self.bytes) = (self.entries + 1, self.bytes.saturating_add(size));
        let (entries, gibibytes) = (limits::ENTRIES, limits::BYTES >> 30);
        match self.entries > entries || self.bytes > limits::BYTES {
            true => Err(bad(format!(
                "the image has more than the limit of {entries} files or {gibibytes} GiB"
            ))),
            false => Ok(()),
        }
    }

    fn keep(&mut self, mut contents: impl Read) -> io::Result<(PathBuf, u64)> {
        self.files += 1;
        let path = self.folder.join(self.files.to_string());
        let size = io::copy(&mut contents, &mut File::create_new(&path)?)?;
        Ok((path, size))
    }
}

/// Hashes what it reads. It also fails past an allowance, as tar keeps a header of any size in memory.
struct Checked<'a, R> {
    stream: R,
    hash: Sha256,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Checked<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.stream.read(buffer)?;
        self.hash.update(&buffer[..length]);
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance
            .set(left.ok_or_else(|| bad("it has too much data between two files"))?);
        Ok(length)
    }
}

enum Addition {
    Node(Node),
    HardLink(Vec<u8>),
}

pub fn apply(
    stream: impl Read,
    digest: &str,
    tree: &mut Tree,
    spool: &mut Spool,
) -> io::Result<()> {
    let allowance = &Cell::new(limits::DESCRIPTION_BYTES);
    let hash = Sha256::new();
    let mut archive = Archive::new(Checked {
        stream,
        hash,
        allowance,
    });
    // Whiteouts hide only what lower layers have, wherever they stand. So additions wait for the end.
    let mut additions = Vec::new();
    for entry in archive.entries()? {
        let mut entry =
            entry.map_err(|cause| bad(format!("it is damaged ({})", shown(cause.to_string()))))?;
        spool.count(entry.size())?;
        allowance.set(limits::DESCRIPTION_BYTES + entry.size());
        let path = entry.path_bytes().into_owned();
        let addition = read_entry(&mut entry, &path, tree, spool);
        let addition = addition.map_err(|cause| blame(&shown(&path), cause))?;
        additions.extend(addition.map(|it| (path, it)));
    }
    let mut checked = archive.into_inner();
    io::copy(&mut checked, &mut io::sink())?;
    if format!("sha256:{:x}", checked.hash.finalize()) != digest {
        return Err(bad(
            "it is damaged: its digest is not the one in the image's configuration",
        ));
    }
    additions.into_iter().try_for_each(|(path, addition)| {
        let added = match addition {
            Addition::Node(node) => tree.put(&path, node),
            Addition::HardLink(target) => tree.link(&path, &target),
        };
        added.map_err(|cause| blame(&shown(&path), cause))
    })
}

/// Carries a whiteout out at once.
fn read_entry(
    entry: &mut Entry<impl Read>,
    path: &[u8],
    tree: &mut Tree,
    spool: &mut Spool,
) -> io::Result<Option<Addition>> {
    let target = entry.link_name_bytes().unwrap_or_default().into_owned();
    if path.split(|&it| it == b'/').any(|it| it == b"..") {
        return Err(bad("its path has `..`, and so may lead out of the image"));
    } else if path.len().max(target.len()) > MAX_PATH_BYTES {
        return Err(bad("its path or its link is longer than Linux allows"));
    }
    if let (folder, Some(name)) = tree::split(path)
        && let Some(hidden) = name.strip_prefix(WHITEOUT)
    {
        tree.remove(&folder, (name != OPAQUE).then_some(hidden));
        return Ok(None);
    }
    let header = entry.header().clone();
    let device = || {
        io::Result::Ok((
            header.device_major()?.unwrap_or(0),
            header.device_minor()?.unwrap_or(0),
        ))
    };
    let mut node = Node::folder(header.mode()? & 0o7777);
    node.kind = match header.entry_type() {
        EntryType::XGlobalHeader => return Ok(None),
        EntryType::Link => return Ok(Some(Addition::HardLink(target))),
        EntryType::Directory => node.kind,
        // Old archives mark a folder only by its name.
        EntryType::Regular if path.ends_with(b"/") => node.kind,
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => spool
            .keep(&mut *entry)
            .map(|(path, size)| Kind::File(path, size))?,
        EntryType::Symlink => Kind::Symlink(target),
        EntryType::Fifo => Kind::Fifo,
        EntryType::Char => device().map(|(major, minor)| Kind::CharacterDevice(major, minor))?,
        EntryType::Block => device().map(|(major, minor)| Kind::BlockDevice(major, minor))?,
        other => {
            return Err(bad(format!(
                "it has the unknown type `{}`",
                shown([other.as_byte()])
            )));
        }
    };
    let id = |id: u64| {
        u32::try_from(id).map_err(|_| bad(format!("its owner or group {id} is too large")))
    };
    (node.owner, node.group) = (id(header.uid()?)?, id(header.gid()?)?);
    node.modified = header.mtime().unwrap_or(0);
    for extension in entry.pax_extensions()?.into_iter().flatten().flatten() {
        let (key, value) = (extension.key_bytes(), extension.value_bytes());
        if key == CAPABILITIES && value.len() <= MAX_CAPABILITY_BYTES && node.capabilities.is_none()
        {
            node.capabilities = Some(spool.keep(value)?.0);
        } else if key.starts_with(b"GNU.sparse.") {
            return Err(bad(
                "it is a sparse file in the PAX format, which is not read",
            ));
        }
    }
    Ok(Some(Addition::Node(node)))
}

//! The files that make up an image, in a folder or in an archive.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use tar::{Archive, Entries};

use crate::{bad, blame, compression, limits, shown};

const BLOCK_BYTES: u64 = 512;
const MAX_MEMBERS: usize = 10_000;
const MAX_KEPT_BYTES: usize = 64 << 20;

pub enum Source {
    Folder(PathBuf),
    Archive(PathBuf, HashMap<String, Member>),
}

pub enum Member {
    /// A compressed archive can be read only from its start, so what may be JSON is kept.
    File(Range<u64>, Option<Vec<u8>>),
    /// `docker save` links a layer that an image has twice.
    Link(String),
}

impl Source {
    /// In a compressed archive, only [`Self::description`] works.
    pub fn open(path: &Path) -> io::Result<Self> {
        let metadata = path.metadata()?;
        if metadata.is_dir() {
            return Ok(Self::Folder(path.to_owned()));
        } else if !metadata.is_file() {
            return Err(bad("it is neither a file nor a folder"));
        }
        let file = File::open(path)?;
        let members = match is_compressed(path)? {
            true => {
                let stream = compression::decode(file)?.take(limits::BYTES);
                index(Archive::new(stream).entries()?)
            }
            // Seeking past the end is no error, so a member that is cut short has to be looked for.
            false => index(Archive::new(file).entries_with_seek()?).and_then(|members| {
                let is_cut = |it: &Member| matches!(it, Member::File(range, _) if range.end > metadata.len() / BLOCK_BYTES * BLOCK_BYTES);
                match members.values().any(is_cut) {
                    true => Err(bad("it ends in the middle of a file")),
                    false => Ok(members),
                }
            }),
        };
        let members = members.map_err(|cause| {
            bad(format!(
                "it is not a whole tar archive ({})",
                shown(cause.to_string())
            ))
        });
        Ok(Self::Archive(path.to_owned(), members?))
    }

    /// Decompresses an archive into `spool` if that is needed to read its layers.
    pub fn open_whole(path: &Path, spool: &Path) -> io::Result<Self> {
        if !path.is_file() || !is_compressed(path)? {
            return Self::open(path);
        }
        let plain = spool.join("archive");
        let mut stream = compression::decode(File::open(path)?)?.take(limits::BYTES);
        io::copy(&mut stream, &mut File::create_new(&plain)?)?;
        Self::open(&plain)
    }

    pub fn has(&self, name: &str) -> bool {
        match self {
            Self::Folder(folder) => normalised(name).is_some_and(|it| folder.join(it).is_file()),
            Self::Archive(_, members) => find(members, name).is_some(),
        }
    }

    pub fn stream(&self, name: &str) -> io::Result<io::Take<File>> {
        match self {
            Self::Folder(folder) if self.has(name) => {
                Ok(File::open(folder.join(name))?.take(u64::MAX))
            }
            Self::Archive(path, members) if let Some((range, _)) = find(members, name) => {
                let mut file = File::open(path)?;
                file.seek(SeekFrom::Start(range.start))?;
                Ok(file.take(range.end - range.start))
            }
            _ => Err(bad("it is missing")),
        }
    }

    /// Reads an index, a manifest or a configuration.
    pub fn description(&self, name: &str) -> io::Result<Vec<u8>> {
        let kept = match self {
            Self::Archive(_, members) if let Some((_, kept)) = find(members, name) => {
                Ok(kept.clone())
            }
            _ => self.stream(name).and_then(read_if_json),
        };
        let limit = limits::DESCRIPTION_BYTES >> 20;
        kept.and_then(|it| it.ok_or_else(|| bad(format!("it is not JSON of at most {limit} MiB"))))
            .map_err(|cause| blame(&shown(name), cause))
    }
}

fn is_compressed(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(16).read_to_end(&mut start)?;
    Ok(compression::is_compressed(&start))
}

fn read_if_json(mut stream: impl Read) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    (&mut stream).take(256).read_to_end(&mut bytes)?;
    if !matches!(without_mark(&bytes).trim_ascii_start(), [b'{' | b'[', ..]) {
        return Ok(None);
    }
    stream
        .take(limits::DESCRIPTION_BYTES)
        .read_to_end(&mut bytes)?;
    Ok((bytes.len() as u64 <= limits::DESCRIPTION_BYTES).then_some(bytes))
}

/// An editor may have put a byte order mark before an index.
pub fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

fn index(entries: Entries<impl Read>) -> io::Result<HashMap<String, Member>> {
    let (mut members, mut kept_bytes) = (HashMap::new(), 0);
    for (count, entry) in entries.enumerate() {
        let mut entry = entry?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let name = text(&entry.path_bytes());
        let member = match entry.link_name_bytes().map(|it| text(&it)) {
            Some(target) if entry.header().entry_type().is_symlink() => {
                Member::Link(format!("{name}/../{target}"))
            }
            Some(target) => Member::Link(target),
            None => {
                let (start, size) = (entry.raw_file_position(), entry.size());
                let kept = read_if_json(&mut entry)?;
                kept_bytes += kept.as_ref().map_or(0, Vec::len);
                Member::File(start..start.saturating_add(size), kept)
            }
        };
        // A root file system has more members than any image, and is reported as having no manifest.
        if count >= MAX_MEMBERS || kept_bytes > MAX_KEPT_BYTES {
            break;
        }
        members.extend(normalised(&name).map(|name| (name, member)));
    }
    Ok(members)
}

fn find<'a>(
    members: &'a HashMap<String, Member>,
    name: &str,
) -> Option<(&'a Range<u64>, &'a Option<Vec<u8>>)> {
    let get = |name: &str| members.get(&normalised(name)?);
    let member = match get(name)? {
        Member::Link(target) => get(target)?,
        file => file,
    };
    match member {
        Member::File(range, kept) => Some((range, kept)),
        Member::Link(_) => None,
    }
}

/// Gives `None` for a name that leads out of the folder or the archive.
fn normalised(name: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in name.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    (!name.starts_with('/')).then(|| parts.join("/"))
}

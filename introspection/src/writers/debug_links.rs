//! Reads what ties a program to its separate debug file, and that to the supplement in which `dwz`
//! has put what several files share.

use std::fs::File;
use std::path::{Path, PathBuf};

use linger_records::CodeFile;
use object::{Object, ObjectSection, ReadCache};

use super::objects::Elf;

/// The folder of a system's debug files.
pub const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";
const BUILD_ID_BYTES: std::ops::RangeInclusive<usize> = 2..=64;

/// Where a file says that its supplement is, and the ID that the supplement must have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SupplementLink {
    /// This is absolute, or relative to the folder of the file that has the link.
    pub path: String,
    pub id: String,
}

/// What a file offers as a debug file.
#[derive(Clone, Debug, Default)]
pub struct DebugContents {
    /// The build ID, or the checksum of a DWARF 5 supplement.
    pub id: Option<String>,
    pub has_dwarf: bool,
    pub has_symbols: bool,
    pub supplement: Option<SupplementLink>,
}

impl DebugContents {
    pub(super) fn of<'a>(elf: &impl Object<'a>) -> Self {
        let has = |name| elf.section_by_name(name).is_some();
        let (is_supplement, link) = debug_sup(elf).unzip();
        let (own, other) = match is_supplement {
            Some(true) => (link, None),
            _ => (None, link),
        };
        let by_gnu =
            (elf.gnu_debugaltlink().ok().flatten()).and_then(|(path, id)| link_to(path, id));
        Self {
            id: (elf.build_id().ok().flatten().and_then(hex_id)).or(own.map(|it| it.id)),
            has_dwarf: has(".debug_info") || has(".zdebug_info"),
            has_symbols: has(".symtab"),
            supplement: by_gnu.or(other),
        }
    }

    /// Reads only the headers and notes of a regular file on the host.
    pub fn of_file(path: &Path) -> Option<Self> {
        path.is_file().then_some(())?;
        let file = ReadCache::new(File::open(path).ok()?);
        Some(Self::of(&object::File::parse(&file).ok()?))
    }

    fn of_bytes(bytes: &[u8]) -> Option<Self> {
        Some(Self::of(&Elf::parse(bytes).ok()?))
    }
}

fn hex_id(id: &[u8]) -> Option<String> {
    BUILD_ID_BYTES.contains(&id.len()).then(|| hex::encode(id))
}

fn link_to(path: &[u8], id: &[u8]) -> Option<SupplementLink> {
    Some(SupplementLink {
        path: String::from_utf8_lossy(path).into(),
        id: hex_id(id)?,
    })
}

/// DWARF 5's section has a version, a flag for the supplement itself, a path, and a counted checksum.
fn debug_sup<'a>(elf: &impl Object<'a>) -> Option<(bool, SupplementLink)> {
    let [5, 0, flag, rest @ ..] = elf.section_by_name(".debug_sup")?.data().ok()? else {
        return None;
    };
    let (path, rest) = rest.split_at(rest.iter().position(|&it| it == 0)?);
    let id = rest.get(2..2 + usize::from(*rest.get(1)?))?;
    Some((*flag != 0, link_to(path, id)?))
}

/// The path of a debug file within a folder such as `/usr/lib/debug`. Only hexadecimal digits make one.
pub fn build_id_path(id: &str) -> Option<String> {
    (id.len() > 2 && id.bytes().all(|it| it.is_ascii_hexdigit())).then_some(())?;
    Some(format!(".build-id/{}/{}.debug", &id[..2], &id[2..]))
}

/// The places at which gdb looks for the debug link `name` of the file at `path`.
pub fn debug_link_paths(path: &Path, name: &str, debug_folder: &Path) -> Vec<PathBuf> {
    let Some(folder) = path.parent().filter(|_| !name.contains('/')) else {
        return Vec::new();
    };
    let mirrored = debug_folder.join(folder.strip_prefix("/").unwrap_or(folder));
    Vec::from([folder.into(), folder.join(".debug"), mirrored].map(|it: PathBuf| it.join(name)))
}

pub fn debug_link_crc(bytes: &[u8]) -> u32 {
    crc32fast::hash(bytes)
}

/// Describes the program or library that the guest has at `path`.
pub fn describe_code(path: &str, bytes: &[u8]) -> Option<CodeFile> {
    let elf = Elf::parse(bytes).ok()?;
    let contents = DebugContents::of(&elf);
    let mut file = CodeFile {
        path: path.into(),
        build_id: contents.id,
        debug_link: (elf.gnu_debuglink().ok().flatten())
            .map(|(name, crc)| (String::from_utf8_lossy(name).into(), crc)),
        ..CodeFile::default()
    };
    // A file that lacks only its supplement is its own debug file.
    if contents.has_dwarf && contents.supplement.is_some() && file.build_id.is_none() {
        file.debug_link = Some((file.name().into(), debug_link_crc(bytes)));
    }
    let identity = format!("{:?}", (&file.path, &file.build_id, &file.debug_link));
    file.key = crc32fast::hash(identity.as_bytes());
    Some(file)
}

/// Finds a program's debug file and its supplement among the guest's files.
pub(super) fn find_in_guest(
    path: &str,
    bytes: &[u8],
    read_file: impl Fn(&str) -> Option<Vec<u8>>,
) -> (Option<Vec<u8>>, Option<Vec<u8>>) {
    let read = |path: PathBuf| Some((read_file(without_parents(&path).to_str()?)?, path));
    let system = Path::new(SYSTEM_DEBUG_FOLDER);
    let has_id = |bytes: &[u8], id: &str| {
        DebugContents::of_bytes(bytes).is_some_and(|it| it.id.as_deref() == Some(id))
    };
    let by_id = |id: &str| read(system.join(build_id_path(id)?)).filter(|it| has_id(&it.0, id));
    let debug_file = describe_code(path, bytes).and_then(|file| {
        file.build_id.as_deref().and_then(by_id).or_else(|| {
            let (name, crc) = file.debug_link?;
            let places = debug_link_paths(path.as_ref(), &name, system).into_iter();
            (places.filter_map(read)).find(|it| debug_link_crc(&it.0) == crc)
        })
    });
    let (holder, at) = (debug_file.as_ref()).map_or((bytes, path.as_ref()), |it| (&it.0, &*it.1));
    let link = DebugContents::of_bytes(holder).and_then(|it| it.supplement);
    let supplement = link.and_then(|link| {
        let named = read(at.with_file_name(&link.path)).filter(|it| has_id(&it.0, &link.id));
        named.or_else(|| by_id(&link.id))
    });
    (debug_file.map(|it| it.0), supplement.map(|it| it.0))
}

/// Resolves `..`, which the reader of the guest's disk does not follow.
fn without_parents(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            std::path::Component::ParentDir => drop(plain.pop()),
            _ => plain.push(part),
        }
    }
    plain
}

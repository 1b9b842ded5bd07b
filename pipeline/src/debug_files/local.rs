//! Looks for debug files in the host's folders.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use linger_introspection::{
    DebugContents, SYSTEM_DEBUG_FOLDER, SupplementLink, build_id_path, debug_link_crc,
    debug_link_paths, describe_code,
};
use linger_records::CodeFile;
use walkdir::WalkDir;

use super::has_id;

/// A folder that the user names is searched up to this many entries.
const MAX_ENTRIES: usize = 100_000;

pub struct Folders {
    named: Vec<PathBuf>,
    /// Every ELF file in the named folders, with its ID.
    index: OnceLock<Vec<(PathBuf, Option<String>)>>,
}

impl Folders {
    pub fn new(named: &[PathBuf]) -> Self {
        Self {
            named: named.to_vec(),
            index: OnceLock::new(),
        }
    }

    /// The files that match `file`, and that have DWARF or a symbol table. The first is the best.
    pub fn find(&self, file: &CodeFile) -> Vec<PathBuf> {
        let id = file.build_id.as_deref();
        let mut places = id.map_or_else(Vec::new, |id| self.by_id(id));
        places.extend(file.original.iter().flat_map(|it| self.beside(it, file)));
        let link = file.debug_link.as_ref();
        let is_linked = |path: &Path| link.is_some_and(|it| path.ends_with(&it.0));
        let indexed = (self.index().iter())
            .filter(|(path, own)| own.is_some() && own.as_deref() == id || is_linked(path));
        places.extend(indexed.map(|it| it.0.clone()));
        places.retain(|path| {
            DebugContents::of_file(path).is_some_and(|it| {
                let has_crc = |crc| std::fs::read(path).is_ok_and(|it| debug_link_crc(&it) == crc);
                let adds_symbols = it.has_symbols && Some(path) != file.original.as_ref();
                (it.has_dwarf || adds_symbols)
                    && match id.zip(it.id) {
                        Some((wanted, own)) => wanted == own,
                        None => link.is_some_and(|it| has_crc(it.1)),
                    }
            })
        });
        places
    }

    pub fn find_supplement(&self, of: &Path, link: &SupplementLink) -> Option<PathBuf> {
        // A file in `.build-id` is often a symbolic link, and a relative path starts from its target.
        let holders = [Some(of.to_owned()), of.canonicalize().ok()].into_iter();
        let named = holders.flatten().map(|it| it.with_file_name(&link.path));
        let mut places = named.chain(self.by_id(&link.id));
        places.find(|it| has_id(it, &link.id)).or_else(|| {
            let mut indexed = self.index().iter();
            Some(
                indexed
                    .find(|it| it.1.as_ref() == Some(&link.id))?
                    .0
                    .clone(),
            )
        })
    }

    fn roots(&self) -> impl Iterator<Item = &Path> {
        (self.named.iter().map(PathBuf::as_path)).chain([Path::new(SYSTEM_DEBUG_FOLDER)])
    }

    fn by_id(&self, id: &str) -> Vec<PathBuf> {
        let within = |root: &Path| Some(root.join(build_id_path(id)?));
        self.roots().filter_map(within).collect()
    }

    /// The link's name is read from the host's own file, and not taken from the guest.
    fn beside(&self, original: &Path, file: &CodeFile) -> Vec<PathBuf> {
        let mut places = vec![original.to_owned()];
        let is_worth_reading = file.debug_link.is_some() && original.is_file();
        let bytes = is_worth_reading.then(|| std::fs::read(original).ok());
        let link = (bytes.flatten()).and_then(|it| describe_code("", &it)?.debug_link);
        if let Some((name, _)) = link {
            for path in [original.to_owned()]
                .into_iter()
                .chain(original.canonicalize())
            {
                places.extend((self.roots()).flat_map(|root| debug_link_paths(&path, &name, root)));
            }
        }
        places
    }

    fn index(&self) -> &[(PathBuf, Option<String>)] {
        self.index.get_or_init(|| {
            let walk = |folder| {
                WalkDir::new(folder)
                    .sort_by_file_name()
                    .into_iter()
                    .take(MAX_ENTRIES)
            };
            let paths = self.named.iter().flat_map(walk).flatten();
            let described = paths.filter_map(|entry| {
                let id = DebugContents::of_file(entry.path())?.id;
                Some((entry.into_path(), id))
            });
            described.collect()
        })
    }
}

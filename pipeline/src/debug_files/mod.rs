//! Finds separate debug files on the host, and names the frames that the guest's own files could not.
//!
//! The guest is untrusted. Of what it says about a file, only the digits of a build ID ever become a
//! part of a path or an address, and a file counts only if that ID or the debug link's CRC matches.

mod dbgsym;
mod debuginfod;
mod local;
mod renaming;

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use linger_build_cache::{Cache, Key, files};
use linger_introspection::{DebugContents, SupplementLink};
use linger_records::CodeFile;

use crate::{Error, Result};
pub use debuginfod::URLS_VARIABLE as DEBUGINFOD_VARIABLE;
use local::Folders;
pub use renaming::Renamer;

const CACHED_FILE: &str = "debug";

/// Where to look, besides the places that need no option.
#[derive(Clone, Debug, Default)]
pub struct SymbolSources {
    pub folders: Vec<PathBuf>,
    /// Whether to download Debian's packages of debug files.
    pub dbgsym: bool,
    /// Whether to ask a debuginfod server for a file that it lacked a moment ago.
    pub asks_again: bool,
}

impl SymbolSources {
    pub fn check(&self) -> Result<()> {
        match self.folders.iter().find(|it| !it.is_dir()) {
            Some(path) => Err(Error::BadInput(format!(
                "--debug-dir needs a folder, and {} is not one",
                path.display()
            ))),
            None => Ok(()),
        }
    }
}

/// Files on the host that hold the debug information of one program or library.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DebugFile {
    pub path: PathBuf,
    /// The file in which `dwz` has put a part of it.
    pub supplement: Option<PathBuf>,
}

pub struct DebugFinder {
    cache: Arc<Cache>,
    sources: SymbolSources,
    folders: Folders,
    known: Mutex<HashMap<CodeFile, Option<DebugFile>>>,
    problems: Mutex<Vec<String>>,
}

impl fmt::Debug for DebugFinder {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.sources.fmt(formatter)
    }
}

impl DebugFinder {
    pub fn new(cache: Arc<Cache>, sources: SymbolSources) -> Self {
        Self {
            folders: Folders::new(&sources.folders),
            cache,
            sources,
            known: Mutex::default(),
            problems: Mutex::default(),
        }
    }

    /// Gives the debug file of each of `files`, if there is one. Each is looked for only once.
    pub fn find(&self, files: &[CodeFile]) -> Vec<Option<DebugFile>> {
        let mut known = locked(&self.known);
        let mut missing = Vec::new();
        for file in files {
            if !known.contains_key(file) {
                let found = self.without_apt(file);
                missing.extend((found.is_none() && file.build_id.is_some()).then_some(file));
                known.insert(file.clone(), found);
            }
        }
        if self.sources.dbgsym && !missing.is_empty() {
            locked(&self.problems).extend(dbgsym::fetch(&self.cache, &missing));
            for file in missing {
                known.insert(file.clone(), self.without_apt(file));
            }
        }
        files.iter().map(|it| known[it].clone()).collect()
    }

    /// Takes what has gone wrong so far, such as a server that did not answer. None of it stops a run.
    pub fn take_problems(&self) -> Vec<String> {
        std::mem::take(&mut locked(&self.problems))
    }

    fn without_apt(&self, file: &CodeFile) -> Option<DebugFile> {
        let local = self.folders.find(file);
        let has_dwarf =
            |path: &&PathBuf| DebugContents::of_file(path).is_some_and(|it| it.has_dwarf);
        let path = (local.iter().find(has_dwarf).cloned())
            .or_else(|| self.cached_or_served(file.build_id.as_deref()?, file.name()))
            .or(local.into_iter().next())?;
        let link = DebugContents::of_file(&path)?.supplement;
        let supplement = link.and_then(|link| self.supplement(&path, &link, file.name()));
        Some(DebugFile { path, supplement })
    }

    fn supplement(&self, of: &Path, link: &SupplementLink, name: &str) -> Option<PathBuf> {
        let found = (self.folders.find_supplement(of, link))
            .or_else(|| self.cached_or_served(&link.id, name));
        if found.is_none() {
            locked(&self.problems).push(format!(
                "the debug file {} needs dwz's file {}, which was not found, so inlined functions \
                 may lack names; name its folder with --debug-dir",
                of.display(),
                link.path
            ));
        }
        found
    }

    fn cached_or_served(&self, id: &str, name: &str) -> Option<PathBuf> {
        cached(&self.cache, id).or_else(|| {
            let problems = debuginfod::fetch(&self.cache, id, name, self.sources.asks_again);
            let found = cached(&self.cache, id);
            locked(&self.problems).extend(problems.into_iter().filter(|_| found.is_none()));
            found
        })
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn has_id(path: &Path, id: &str) -> bool {
    DebugContents::of_file(path).is_some_and(|it| it.id.as_deref() == Some(id))
}

fn cache_key(id: &str) -> Key {
    Key::new("debug-file", id)
}

/// Asking for the artefact marks it as used, and finds out whether it is damaged.
fn cached(cache: &Cache, id: &str) -> Option<PathBuf> {
    cache.folder_of(&cache_key(id)).is_dir().then_some(())?;
    let refuse = |stage: &linger_build_cache::Stage| Err(stage.failure("it must be fetched again"));
    let folder = cache.artefact(&cache_key(id), "Checking a debug file", refuse);
    Some(folder.ok()?.join(CACHED_FILE))
}

/// Copies a download into the cache.
fn keep(cache: &Cache, id: &str, download: &Path) -> linger_build_cache::Result<()> {
    let title = format!("Caching the debug file {id}");
    let copy = |stage: &linger_build_cache::Stage| {
        files::copy(download, &stage.output().join(CACHED_FILE))
    };
    cache.artefact(&cache_key(id), &title, copy).map(drop)
}

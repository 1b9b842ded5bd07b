//! The cache's layout, and how an entry gets into it.
//!
//! | Path | Holds |
//! |---|---|
//! | `entries/ID/` | A finished entry: its `name`, the record of its `inputs`, its `files/`, and the records of `health`. |
//! | `unfinished/ID/` | An entry that is being built or removed. |
//! | `locks/ID.build` | An exclusive lock, held while writing to either of those folders. |
//! | `locks/ID.use` | A shared lock that each user holds to prevent pruning. Its modification time is the entry's last use. |
//! | `logs/ID.log` | The output of the last build. |

use std::cell::Cell;
use std::collections::HashMap;
use std::path::{self, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{env, fs};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::bundle::{Bundle, bundle_folder};
use crate::health::{EntryFolder, Health};
use crate::lock::Lock;
use crate::manifest::Reading;
use crate::{Damage, Error, Inputs, IoContext, Key, Progress, Result, Stage, Suite, files};

pub(crate) const INPUTS_FILE: &str = "inputs";

/// A folder of built artefacts. Threads and processes can share it safely.
///
/// A path that came from a `Cache` is safe from pruning until that `Cache` is dropped.
pub struct Cache {
    root: PathBuf,
    progress: Arc<dyn Fn(Progress) + Send + Sync>,
    in_use: Arc<Mutex<HashMap<String, Lock>>>,
    bundle: Option<Bundle>,
    may_build: bool,
    pub(crate) suites_with_fresh_lists: Mutex<Vec<Suite>>,
    /// Where apt downloads from, once that has been looked up.
    pub(crate) archive: Mutex<Option<String>>,
}

impl Cache {
    /// Opens `$LINGER_CACHE`, else `$XDG_CACHE_HOME/linger`, else `~/.cache/linger`.
    pub fn open(progress: Arc<dyn Fn(Progress) + Send + Sync>) -> Result<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let root = variable("LINGER_CACHE")
            .map(PathBuf::from)
            .or_else(|| variable("XDG_CACHE_HOME").map(|base| Path::new(&base).join("linger")))
            .or_else(|| env::home_dir().map(|home| home.join(".cache/linger")))
            .ok_or_else(|| {
                Error::UnfitHost("there is no home folder for the cache; set LINGER_CACHE".into())
            })?;
        let cache = Self::open_at(&root, progress)?;
        match bundle_folder() {
            Some(top) => cache.with_bundle(&top),
            None => Ok(cache),
        }
    }

    /// Makes the entries of the bundle in the folder `top` take the place of this cache's own.
    pub fn with_bundle(self, top: &Path) -> Result<Self> {
        let bundle = Some(Bundle::open(top)?);
        Ok(Self { bundle, ..self })
    }

    /// The same cache, except that it fails with [`Error::NotCached`] where this one would build. What
    /// either of the two has given out is safe from pruning until both are dropped.
    pub fn without_builds(&self) -> Self {
        Self {
            root: self.root.clone(),
            progress: self.progress.clone(),
            in_use: self.in_use.clone(),
            bundle: self.bundle.clone(),
            may_build: false,
            suites_with_fresh_lists: Mutex::default(),
            archive: Mutex::default(),
        }
    }

    pub fn open_at(root: &Path, progress: Arc<dyn Fn(Progress) + Send + Sync>) -> Result<Self> {
        let cache = Self {
            root: path::absolute(root).cannot("find", root)?,
            progress,
            in_use: Arc::default(),
            bundle: None,
            may_build: true,
            suites_with_fresh_lists: Mutex::default(),
            archive: Mutex::default(),
        };
        for folder in ["entries", "unfinished", "locks", "logs"] {
            files::create_folder(&cache.root.join(folder))?;
        }
        cache.sweep()?;
        Ok(cache)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The folder of the artefact that `key` names. If it is missing or damaged, `build` runs
    /// first, as a stage called `title`, and fills [`Stage::output`]. The title of a repair also
    /// names the damage.
    pub fn artefact(
        &self,
        key: &Key,
        title: &str,
        build: impl FnOnce(&Stage) -> Result<()>,
    ) -> Result<PathBuf> {
        let id = key.id();
        if let Some(bundle) = &self.bundle
            && let Some(files) = bundle.files_of(&id)?
        {
            return Ok(files);
        }
        self.mark_in_use(&id)?;
        let entry = self.entry_folder(&id);
        let title = match entry.health(Reading::ModifiedFiles) {
            Health::Sound(None) => return Ok(entry.files()),
            Health::Sound(Some(_)) => {
                // The entry is usable even if its record cannot be written.
                let _ = self.renew_manifest(&id);
                return Ok(entry.files());
            }
            Health::Absent => title.to_owned(),
            Health::Damaged(cause) => {
                let id = id.clone();
                format!("{title} again, because {}", Damage { id, cause })
            }
        };

        self.with_build_lock(&id, &title, |lock, start| {
            // Another process may have built the entry while this one waited for the lock.
            if let Health::Sound(_) = entry.health(Reading::ModifiedFiles) {
                return Ok(());
            }
            start();
            self.build_entry(key, &title, lock, build)
        })?;
        Ok(entry.files())
    }

    /// The folder that [`Self::artefact`] gives for `key`, whether or not it exists.
    pub fn folder_of(&self, key: &Key) -> PathBuf {
        self.entry_folder(&key.id()).files()
    }

    /// Reads all of the entry that holds `path`, for a user who suspects it. If it is damaged, this
    /// says how, and the entry's next use builds it again.
    pub fn report_suspect(&self, path: &Path) -> Result<Option<Damage>> {
        let Some((id, folder)) = self.id_of(path).zip(self.entry_holding(path)) else {
            return Ok(None);
        };
        // Without the lock, the mark could land on an entry that has just been repaired.
        let _lock = Lock::exclusive(&self.build_lock_path(id), || {})?;
        let entry = EntryFolder(folder);
        let Health::Damaged(cause) = entry.health(Reading::AllFiles) else {
            return Ok(None);
        };
        entry.mark_damaged(&cause)?;
        let id = id.to_owned();
        Ok(Some(Damage { id, cause }))
    }

    /// A word that changes whenever a repair gives other contents to the entry that holds `path`.
    /// There is none until then. It belongs in the key of anything that fits only those contents.
    pub fn edition_of(&self, path: &Path) -> Option<String> {
        EntryFolder(self.entry_holding(path)?).edition()
    }

    /// What the artefact at `path` was made from. `path` may be any file or folder in an entry.
    /// The inputs of a path outside the cache are unknown.
    pub fn inputs_of(&self, path: &Path) -> Inputs {
        let record = (self.entry_holding(path)).map(|it| fs::read_to_string(it.join(INPUTS_FILE)));
        Inputs::parse(&record.and_then(|it| it.ok()).unwrap_or_default())
    }

    /// The name of the entry that holds `path`, if any does.
    pub fn id_of<'p>(&self, path: &'p Path) -> Option<&'p str> {
        self.entry_in(path)?.file_name()?.to_str()
    }

    /// The folder of that entry, with its records.
    pub fn entry_holding(&self, path: &Path) -> Option<PathBuf> {
        self.entry_in(path).map(Path::to_owned)
    }

    fn entry_in<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let own = self.root.join("entries");
        let is_of_entries = |it: &Path| {
            it == own
                || self
                    .bundle
                    .as_ref()
                    .is_some_and(|bundle| it == bundle.entries)
        };
        (path.ancestors()).find(|it| it.parent().is_some_and(is_of_entries))
    }

    fn entry_folder(&self, id: &str) -> EntryFolder {
        EntryFolder(self.entry_path(id))
    }

    /// Looks at the entry again under its lock, as another process may have just replaced it.
    fn renew_manifest(&self, id: &str) -> Result<()> {
        let entry = self.entry_folder(id);
        if let Some(_lock) = Lock::try_exclusive(&self.build_lock_path(id))?
            && let Health::Sound(Some(manifest)) = entry.health(Reading::ModifiedFiles)
        {
            entry.save_manifest(&manifest)?;
        }
        Ok(())
    }

    /// Runs `work` as a stage that leaves no entry behind. `key` names its lock and its log.
    pub fn run_uncached<T>(
        &self,
        key: &Key,
        title: &str,
        work: impl FnOnce(&Stage) -> Result<T>,
    ) -> Result<T> {
        self.with_build_lock(&key.id(), title, |lock, start| {
            start();
            work(&self.begin_stage(key, title, lock)?)
        })
    }

    /// Runs `work` under an entry's build lock, reports its progress, and cleans up after it.
    /// `work` calls its second argument if it starts a stage.
    fn with_build_lock<T>(
        &self,
        id: &str,
        title: &str,
        work: impl FnOnce(&Lock, &dyn Fn()) -> Result<T>,
    ) -> Result<T> {
        let stage = || title.to_owned();
        if !self.may_build {
            return Err(Error::NotCached { stage: stage() });
        }
        let is_announced = Cell::new(false);
        let announce = |event| {
            is_announced.set(true);
            self.report(event);
        };
        let lock = Lock::exclusive(&self.build_lock_path(id), || {
            announce(Progress::Waiting { stage: stage() });
        })?;
        let result = work(&lock, &|| announce(Progress::Started { stage: stage() }));
        let cleaned = files::remove_folder(&self.unfinished_path(id));
        let result = result.and_then(|value| cleaned.map(|()| value));
        if is_announced.get() {
            self.report(Progress::Finished {
                stage: stage(),
                succeeded: result.is_ok(),
            });
        }
        result
    }

    fn build_entry(
        &self,
        key: &Key,
        title: &str,
        lock: &Lock,
        build: impl FnOnce(&Stage) -> Result<()>,
    ) -> Result<()> {
        let stage = self.begin_stage(key, title, lock)?;
        build(&stage)?;
        let entry = self.unfinished_path(&key.id()).join("entry");
        stage.save_inputs(&entry)?;
        // The scratch files go first, so that no time is spent on writing them to disk.
        files::remove_folder(stage.scratch())?;
        EntryFolder(entry.clone()).seal(&self.entry_folder(&key.id()))?;
        files::flush_folder(&entry)?;
        self.publish_entry(&key.id())
    }

    fn begin_stage<'a>(&'a self, key: &Key, title: &'a str, lock: &'a Lock) -> Result<Stage<'a>> {
        let (output, scratch) = self.begin_entry(key)?;
        Stage::new(self, title, output, scratch, self.log_path(&key.id()), lock)
    }

    /// Makes the next use of apt download the package lists again.
    pub(crate) fn forget_that_lists_are_fresh(&self) {
        let fresh = self.suites_with_fresh_lists.lock();
        fresh.unwrap_or_else(PoisonError::into_inner).clear();
    }

    /// Makes empty output and scratch folders. The caller holds the build lock.
    pub(crate) fn begin_entry(&self, key: &Key) -> Result<(PathBuf, PathBuf)> {
        let folder = self.unfinished_path(&key.id());
        files::remove_folder(&folder)?;
        files::write(&folder.join("entry/name"), key.name())?;
        let (output, scratch) = (folder.join("entry/files"), folder.join("scratch"));
        files::create_folder(&output)?;
        files::create_folder(&scratch)?;
        Ok((output, scratch))
    }

    pub(crate) fn publish_entry(&self, id: &str) -> Result<()> {
        let (new, place) = (self.unfinished_path(id).join("entry"), self.entry_path(id));
        // Other processes may be using an entry that is repaired, so its path must stay valid.
        if renameat_with(CWD, &new, CWD, &place, RenameFlags::EXCHANGE).is_ok() {
            return Ok(());
        }
        files::remove_folder(&place)?;
        files::rename(&new, &place)
    }

    pub(crate) fn mark_in_use(&self, id: &str) -> Result<()> {
        let lock = Lock::shared(&self.use_lock_path(id))?;
        lock.touch();
        let mut in_use = self.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.insert(id.to_owned(), lock);
        Ok(())
    }

    pub(crate) fn report(&self, event: Progress) {
        (self.progress)(event);
    }

    pub(crate) fn entry_path(&self, id: &str) -> PathBuf {
        self.root.join("entries").join(id)
    }

    pub(crate) fn unfinished_path(&self, id: &str) -> PathBuf {
        self.root.join("unfinished").join(id)
    }

    pub(crate) fn build_lock_path(&self, id: &str) -> PathBuf {
        self.root.join(format!("locks/{id}.build"))
    }

    pub(crate) fn use_lock_path(&self, id: &str) -> PathBuf {
        self.root.join(format!("locks/{id}.use"))
    }

    pub(crate) fn log_path(&self, id: &str) -> PathBuf {
        self.root.join(format!("logs/{id}.log"))
    }
}

//! The cache's layout, and how an entry gets into it.
//!
//! | Path | Holds |
//! |---|---|
//! | `entries/ID/` | A finished entry: its `name`, and its `files/`. |
//! | `unfinished/ID/` | One that is being built or removed. |
//! | `locks/ID.build` | Exclusive: held to write to either of those. |
//! | `locks/ID.use` | Shared: held by each user, against pruning. Its time is the last use. |
//! | `logs/ID.log` | The output of the last build. |

use std::collections::HashMap;
use std::env;
use std::path::{self, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::lock::Lock;
use crate::{Error, IoContext, Key, Progress, Result, Stage, files};

/// Safe to share between threads and between processes.
///
/// A path that came from a `Cache` is safe from pruning until that `Cache` is dropped.
pub struct Cache {
    root: PathBuf,
    progress: Arc<dyn Fn(Progress) + Send + Sync>,
    in_use: Mutex<HashMap<String, Lock>>,
    pub(crate) package_lists_are_fresh: Mutex<bool>,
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
        Self::open_at(&root, progress)
    }

    pub fn open_at(root: &Path, progress: Arc<dyn Fn(Progress) + Send + Sync>) -> Result<Self> {
        let cache = Self {
            root: path::absolute(root).cannot("find", root)?,
            progress,
            in_use: Mutex::default(),
            package_lists_are_fresh: Mutex::new(false),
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

    /// The folder of the artefact that `key` names. If it is missing, `build` runs first, as a
    /// stage called `title`, and fills [`Stage::output`].
    pub fn artefact(
        &self,
        key: &Key,
        title: &str,
        build: impl FnOnce(&Stage) -> Result<()>,
    ) -> Result<PathBuf> {
        let id = key.id();
        self.mark_in_use(&id)?;
        let contents = self.entry_path(&id).join("files");
        if contents.is_dir() {
            return Ok(contents);
        }

        let stage = || title.to_owned();
        let mut announced = false;
        let lock = Lock::exclusive(&self.build_lock_path(&id), || {
            announced = true;
            self.report(Progress::Waiting { stage: stage() });
        })?;
        let mut result = Ok(());
        if !contents.is_dir() {
            announced = true;
            self.report(Progress::Started { stage: stage() });
            result = self.build_entry(key, title, &lock, build);
            result = result.and(files::remove_folder(&self.unfinished_path(&id)));
        }
        if announced {
            self.report(Progress::Finished {
                stage: stage(),
                succeeded: result.is_ok(),
            });
        }
        result.map(|()| contents)
    }

    fn build_entry(
        &self,
        key: &Key,
        title: &str,
        lock: &Lock,
        build: impl FnOnce(&Stage) -> Result<()>,
    ) -> Result<()> {
        let id = key.id();
        let (output, scratch) = self.begin_entry(key)?;
        let log = self.log_path(&id);
        build(&Stage::new(self, title, output, scratch, log, lock)?)?;
        files::flush_folder(&self.unfinished_path(&id))?;
        self.publish_entry(&id)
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
        files::remove_folder(&self.entry_path(id))?;
        files::rename(
            &self.unfinished_path(id).join("entry"),
            &self.entry_path(id),
        )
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

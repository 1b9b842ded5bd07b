//! Lists and prunes the cache, and cleans up after interrupted builds.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use walkdir::WalkDir;

use crate::lock::Lock;
use crate::{Cache, Inputs, Key, Result, files};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The name of the entry's folder.
    pub id: String,
    /// The kind that was given to [`Key::new`].
    pub kind: String,
    /// The name that was given to [`Key::new`].
    pub name: String,
    /// The space that the entry takes on disk. Holes in sparse files do not count.
    pub bytes: u64,
    pub last_use: SystemTime,
    pub inputs: Inputs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prune {
    All,
    UnusedFor(Duration),
    /// The entries that were made, directly or not, from a package that is not the current version
    /// in Debian's archive, or from unknown inputs. This downloads the archive's package lists.
    Outdated,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pruned {
    pub removed: Vec<Entry>,
    /// Entries that would have been removed, but that some process is using or building.
    pub in_use: Vec<Entry>,
}

impl Cache {
    /// Every finished entry, sorted by kind.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let ids = self.ids_in("entries")?;
        Ok(ids.into_iter().filter_map(|id| self.entry(id)).collect())
    }

    pub fn prune(&self, which: Prune) -> Result<Pruned> {
        let mut pruned = Pruned::default();
        let candidates = match which {
            Prune::Outdated => self.outdated_entries()?,
            Prune::All | Prune::UnusedFor(_) => self.entries()?,
        };
        for entry in candidates {
            if let Prune::UnusedFor(limit) = which
                && entry.last_use.elapsed().unwrap_or_default() < limit
            {
                continue;
            }
            if self.remove_unless_used(&entry.id)? {
                pruned.removed.push(entry);
            } else {
                pruned.in_use.push(entry);
            }
        }
        Ok(pruned)
    }

    /// Removes what interrupted builds left behind.
    pub(crate) fn sweep(&self) -> Result<()> {
        for id in self.ids_in("unfinished")? {
            // A folder without a lock file was not made by linger, so it is left alone.
            let lock_path = self.build_lock_path(&id);
            if lock_path.exists()
                && let Some(_lock) = Lock::try_exclusive(&lock_path)?
            {
                files::remove_folder(&self.unfinished_path(&id))?;
            }
        }
        Ok(())
    }

    fn remove_unless_used(&self, id: &str) -> Result<bool> {
        let Some(_no_user) = Lock::try_exclusive(&self.use_lock_path(id))? else {
            return Ok(false);
        };
        let Some(_no_builder) = Lock::try_exclusive(&self.build_lock_path(id))? else {
            return Ok(false);
        };
        // Move the entry away first, so that an interruption cannot leave half an entry.
        let doomed = self.unfinished_path(id);
        files::remove_folder(&doomed)?;
        if self.entry_path(id).exists() {
            files::rename(&self.entry_path(id), &doomed)?;
        }
        files::remove_folder(&doomed)?;
        // Work trees have no log.
        let _ = fs::remove_file(self.log_path(id));
        Ok(true)
    }

    /// Returns `None` if another process has just pruned the entry.
    fn entry(&self, id: String) -> Option<Entry> {
        let folder = self.entry_path(&id);
        let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        // An entry that has lost its name is still listed, so that it can be pruned. A folder that
        // has no lock file either was not made by linger.
        let is_ours = folder.is_dir() && self.use_lock_path(&id).exists();
        let name = fs::read_to_string(folder.join("name")).ok();
        Some(Entry {
            kind: Key::kind_of(&id).to_owned(),
            name: name.or_else(|| is_ours.then(String::new))?,
            bytes: bytes_on_disk(&folder),
            last_use: modified(&self.use_lock_path(&id)).or_else(|| modified(&folder))?,
            inputs: self.inputs_of(&folder),
            id,
        })
    }

    fn ids_in(&self, folder: &str) -> Result<Vec<String>> {
        let paths = files::list(&self.root().join(folder))?;
        let names = paths.iter().filter_map(|path| path.file_name()?.to_str());
        Ok(names.map(str::to_owned).collect())
    }
}

fn bytes_on_disk(folder: &Path) -> u64 {
    let files = WalkDir::new(folder).into_iter().flatten();
    let blocks = files.filter_map(|file| Some(file.metadata().ok()?.blocks()));
    blocks.sum::<u64>() * 512
}

//! Tells whether an entry is damaged, and keeps the records that this needs beside its files.
//!
//! | File | Holds |
//! |---|---|
//! | `manifest` | The size, time and checksum of the entry's files. |
//! | `damaged` | What is wrong, if reading all of the entry has shown damage. |
//! | `edition` | A unique word, if a repair has given the entry other contents than it had. |

use std::fmt;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::manifest::{Manifest, Reading};
use crate::{Result, files};

const MANIFEST_FILE: &str = "manifest";
const DAMAGED_FILE: &str = "damaged";
const EDITION_FILE: &str = "edition";

/// An entry whose files are not the ones that were built.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    /// The name of the entry's folder.
    pub id: String,
    pub cause: String,
}

impl fmt::Display for Damage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { id, cause } = self;
        write!(formatter, "the cache entry {id} is damaged ({cause})")
    }
}

pub(crate) enum Health {
    Absent,
    /// The entry can be used. If its record is missing or has old times, this holds a new one.
    Sound(Option<Manifest>),
    Damaged(String),
}

/// The folder of one entry. Only the holder of its build lock may change it.
pub(crate) struct EntryFolder(pub PathBuf);

impl EntryFolder {
    pub fn files(&self) -> PathBuf {
        self.0.join("files")
    }

    pub fn health(&self, reading: Reading) -> Health {
        if !self.files().is_dir() {
            return match self.0.exists() {
                true => Health::Damaged("its files are missing".into()),
                false => Health::Absent,
            };
        }
        if let Ok(cause) = fs::read_to_string(self.0.join(DAMAGED_FILE)) {
            return Health::Damaged(cause);
        }
        let manifest = match fs::read_to_string(self.0.join(MANIFEST_FILE)) {
            // An entry without a record is trusted as it is. Its sizes reveal later damage.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Health::Sound(Manifest::of_sizes(&self.files()).ok());
            }
            text => text.ok().as_deref().and_then(Manifest::parse),
        };
        let Some(manifest) = manifest else {
            return Health::Damaged("its manifest cannot be read".into());
        };
        match manifest.compare(&self.files(), reading) {
            Ok(present) => Health::Sound((present != manifest).then_some(present)),
            Err(cause) => Health::Damaged(cause),
        }
    }

    pub fn save_manifest(&self, manifest: &Manifest) -> Result<()> {
        manifest.save(&self.0.join(MANIFEST_FILE))
    }

    pub fn mark_damaged(&self, cause: &str) -> Result<()> {
        files::write(&self.0.join(DAMAGED_FILE), cause)
    }

    pub fn edition(&self) -> Option<String> {
        fs::read_to_string(self.0.join(EDITION_FILE)).ok()
    }

    /// Writes the records of a newly built entry, which is to take the place of `old`.
    pub fn seal(&self, old: &Self) -> Result<()> {
        let manifest = Manifest::of_contents(&self.files())?;
        self.save_manifest(&manifest)?;
        let edition = match !old.0.exists() || old.was_used_only_as(&manifest) {
            true => old.edition(),
            false => Some(unique_word()),
        };
        edition.map_or(Ok(()), |it| files::write(&self.0.join(EDITION_FILE), it))
    }

    /// Damage that only a full reading has shown may have been there during earlier uses.
    fn was_used_only_as(&self, manifest: &Manifest) -> bool {
        let own = read_manifest(&self.0.join(MANIFEST_FILE));
        !self.0.join(DAMAGED_FILE).exists() && own.is_some_and(|it| it.has_same_contents(manifest))
    }
}

fn read_manifest(path: &Path) -> Option<Manifest> {
    Manifest::parse(&fs::read_to_string(path).ok()?)
}

fn unique_word() -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    now.as_nanos().to_string()
}

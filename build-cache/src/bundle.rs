//! The entries that come with a bundle, which are read in place and never built.
//!
//! `share/linger/entries` is a link to a folder whose name is unique to the bundle. So the path of a
//! bundled file stands for its contents, as that of a cached one does.

use std::env;
use std::path::{Path, PathBuf};

use crate::health::{EntryFolder, Health};
use crate::manifest::Reading;
use crate::{Error, IoContext, Result};

/// The bundle's launcher sets this to the bundle's top folder.
const VARIABLE: &str = "LINGER_BUNDLE";
const ENTRIES: &str = "share/linger/entries";

/// The top folder of the bundle that this linger is a part of, if it is.
pub fn bundle_folder() -> Option<PathBuf> {
    env::var_os(VARIABLE)
        .filter(|it| !it.is_empty())
        .map(PathBuf::from)
}

#[derive(Clone)]
pub(crate) struct Bundle {
    pub entries: PathBuf,
}

impl Bundle {
    pub fn open(top: &Path) -> Result<Self> {
        let link = top.join(ENTRIES);
        let entries = link.canonicalize().cannot("find", &link)?;
        Ok(Self { entries })
    }

    /// Gives `None` if the bundle has no such entry.
    pub fn files_of(&self, id: &str) -> Result<Option<PathBuf>> {
        let entry = EntryFolder(self.entries.join(id));
        match entry.health(Reading::ModifiedFiles) {
            Health::Absent => Ok(None),
            Health::Sound(renewed) => {
                // A copy that changed the files' times is read in full until this succeeds.
                let _ = renewed.map(|manifest| entry.save_manifest(&manifest));
                Ok(Some(entry.files()))
            }
            Health::Damaged(cause) => Err(Error::DamagedBundle {
                entry: entry.0,
                cause,
            }),
        }
    }
}

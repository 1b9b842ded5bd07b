//! Reads how a run was set up, and the steps that it played.

use std::collections::BTreeMap;

use super::runs::Run;
use crate::error::Result;
use crate::store::file::Store;
use crate::store::masks::Masks;

pub(crate) struct Settings {
    pub kernel_args: String,
    pub versions: BTreeMap<String, String>,
    pub seed: u64,
    pub tracking: String,
    pub stored_at: String,
}

impl Store {
    pub(crate) fn settings(&self, run: &Run, masks: &Masks) -> Result<Settings> {
        let (kernel_args, versions, seed, tracking, stored_at): (_, String, _, _, _) =
            self.one(sql!("read/settings"), [&run.name], |row| row.try_into())?;
        let versions: BTreeMap<String, String> = serde_json::from_str(&versions)?;
        Ok(Settings {
            kernel_args: masks.apply(kernel_args),
            versions: (versions.into_iter())
                .map(|(name, text)| (name, masks.apply(text)))
                .collect(),
            seed,
            tracking,
            stored_at,
        })
    }

    /// The text of each step that began, and whether the step failed. The store has masked the texts.
    pub(crate) fn step_texts(&self, run: &Run) -> Result<Vec<(String, bool)>> {
        self.all(sql!("read/step_texts"), [&run.name], |row| row.try_into())
    }
}

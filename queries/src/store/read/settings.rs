//! Reads how a run was set up, and the steps that it played.

use super::runs::Run;
use crate::error::Result;
use crate::store::file::Store;
use crate::store::masks::Masks;

pub(crate) struct Settings {
    pub kernel_args: String,
    pub tracking: String,
    pub stored_at: String,
}

impl Store {
    pub(crate) fn settings(&self, run: &Run, masks: &Masks) -> Result<Settings> {
        let (kernel_args, tracking, stored_at) =
            self.one(sql!("read/settings"), [&run.name], |row| row.try_into())?;
        Ok(Settings {
            kernel_args: masks.apply(kernel_args),
            tracking,
            stored_at,
        })
    }

    /// The text of each step that began, and whether the step failed. The store has masked the texts.
    pub(crate) fn step_texts(&self, run: &Run) -> Result<Vec<(String, bool)>> {
        self.all(sql!("read/step_texts"), [&run.name], |row| row.try_into())
    }
}

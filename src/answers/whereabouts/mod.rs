//! The answer of `where` and `run`: where each secret still lives.

mod keys;
mod records;
mod screen;

use linger_queries::{Group, Masks, ReleaseGroup, Run, Store, Summary};

use crate::failure::Result;
use crate::output::{Format, print, print_rows};

pub struct Whereabouts<'a> {
    store: &'a Store,
    run: &'a Run,
    /// This is `None` if the run failed before it took any snapshot.
    snapshot: Option<String>,
    summaries: Vec<Summary>,
    /// The releases up to the snapshot.
    releases: Vec<ReleaseGroup>,
    masks: Masks,
    reveal: bool,
}

impl<'a> Whereabouts<'a> {
    pub fn new(
        store: &'a Store,
        run: &'a Run,
        snapshot: Option<&str>,
        secret: Option<&str>,
        reveal: bool,
    ) -> Result<Self> {
        let snapshot = store.snapshot(run, snapshot)?;
        let masks = store.masks(run, reveal)?;
        let summaries = store.summaries(run, snapshot.as_deref(), secret, &masks)?;
        Ok(Self {
            releases: store.release_groups(run, snapshot.as_deref(), &masks)?,
            store,
            run,
            snapshot,
            summaries,
            masks,
            reveal,
        })
    }

    pub fn print(&self, format: Format) -> Result {
        match format {
            Format::Table => print(self.screen()?),
            _ => print_rows(&self.records()?, format),
        }
    }

    /// Prints a record for each group of releases, in place of the rows.
    pub fn print_releases(&self, format: Format) -> Result {
        print_rows(&self.release_records(), format)
    }

    fn content(&self, group: &Group) -> Result<Option<Vec<u8>>> {
        let content = self.reveal.then(|| self.store.content(group.example_id));
        Ok(content.transpose()?)
    }
}

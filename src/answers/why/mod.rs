//! The answer of `why`: how one copy got where it is.

mod outline;
mod records;
mod screen;

use linger_queries::{Masks, Run, Store, Subject, Trace};

use crate::arguments::Why;
use crate::failure::Result;
use crate::output::{Format, print, print_rows};

pub struct Explanation<'a> {
    store: &'a Store,
    run: &'a Run,
    options: &'a Why,
    masks: Masks,
    trace: Trace,
}

impl<'a> Explanation<'a> {
    pub fn new(store: &'a Store, run: &'a Run, subject: Subject, options: &'a Why) -> Result<Self> {
        let masks = store.masks(run, options.reveal)?;
        let trace = store.trace(subject, &masks)?;
        Ok(Self {
            store,
            run,
            options,
            masks,
            trace,
        })
    }

    pub fn print(&self, format: Format) -> Result {
        match format {
            _ if self.options.releases => print_rows(&self.release_records()?, format),
            Format::Table => print(self.screen()?),
            _ => print_rows(&self.records()?, format),
        }
    }
}

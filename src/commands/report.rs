//! `linger report`.

use std::path::Path;

use linger_queries::Store;

use crate::answers;
use crate::arguments::Shared;
use crate::failure::Result;
use crate::output::write_private;

pub fn execute(output: &Path, reveal: bool, shared: &Shared) -> Result {
    let store = Store::open(&shared.store)?;
    let run = store.run(shared.run.as_deref())?;
    let page = store.report(&run, reveal)?;
    write_private(output, &shared.store, page.as_bytes())?;
    answers::verdict(&run)
}

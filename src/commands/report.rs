//! `linger report` writes an HTML page about one run, or about two side by side.

use std::path::Path;

use linger_queries::Store;

use crate::answers;
use crate::arguments::Shared;
use crate::failure::Result;
use crate::output::write_private;

pub fn execute(names: &[String], output: &Path, reveal: bool, shared: &Shared) -> Result {
    let store = Store::open(&shared.store)?;
    let runs = match names {
        [] => vec![store.run(shared.run.as_deref())?],
        names => (names.iter().map(|name| store.run(Some(name))))
            .collect::<std::result::Result<_, _>>()?,
    };
    let page = store.report(&runs, reveal)?;
    write_private(output, &shared.store, page.as_bytes())?;
    runs.iter().try_for_each(answers::verdict)
}

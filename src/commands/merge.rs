//! `linger merge` copies the runs of other stores into this one.

use std::path::PathBuf;

use linger_queries::ResultSet;

use crate::arguments::Shared;
use crate::failure::Result;
use crate::output::print_rows;

pub fn execute(stores: &[PathBuf], shared: &Shared) -> Result {
    let merged = linger_queries::merge(&shared.store, stores)?.into_iter();
    let rows = merged.map(|run| {
        [
            run.name_here,
            run.source.display().to_string(),
            run.name_there,
        ]
    });
    let rows = rows.map(|texts| texts.map(Into::into).to_vec()).collect();
    print_rows(
        &ResultSet::new(&["run", "from", "named_there"], rows),
        shared.format,
    )
}

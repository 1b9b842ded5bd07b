//! Adds a run to a store in one transaction, so that the run is stored whole or not at all.

mod caller;
mod checks;
mod faults;
mod flows;
mod lifetimes;
mod masks;
mod new_run;
mod run;
mod snapshots;

use std::fs::OpenOptions;
use std::path::{self, Path};

use rusqlite::TransactionBehavior;

use crate::error::{Error, Result};
use crate::store::file::{self, Contents, Store, inaccessible};
use crate::store::judgement::Judgement;
use crate::store::read::runs::find_run;
pub use new_run::{NewRun, RunName};
pub(crate) use run::{free_name, insert_findings};

/// Reports anything that would make [`crate::save`] fail, so that no time is spent on a run that
/// cannot be stored. It creates no file.
pub fn check_can_save(path: &Path, name: Option<&str>) -> Result<()> {
    let contents = file::identify(path)?;
    if contents != Contents::Missing {
        let writable = OpenOptions::new().append(true).open(path);
        writable.map_err(inaccessible(path))?;
    }
    if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(Error::NotAStore(path.to_owned()));
    }
    // SQLite puts its journal beside the store, so a nameless file tests that the folder is writable.
    path::absolute(path)
        .and_then(|path| tempfile::tempfile_in(path.parent().unwrap_or(&path)))
        .map_err(|cause| inaccessible(path)(cause.kind().into()))?;

    let (Contents::Store, Some(name)) = (contents, name) else {
        return Ok(());
    };
    match Store::open(path).and_then(|store| find_run(&store.connection, Some(name))) {
        Ok(Some(_)) => Err(Error::NameTaken(name.to_owned())),
        Ok(None) | Err(Error::NoRuns) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Stores the run with one judgement for each of its checks, and returns the run's name.
pub(crate) fn add_run(path: &Path, run: &NewRun, judgements: &[Judgement]) -> Result<String> {
    let mut connection = file::open_or_create(path)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let offsets = checks::IdOffsets::read(&transaction)?;
    let (name, run_id) = insert_findings(&transaction, run)?;
    masks::insert(&transaction, run_id, run, judgements)?;
    let judged = run.scenario.checks.iter().zip(judgements);
    checks::insert(&transaction, run_id, judged, offsets)?;
    transaction.commit()?;
    Ok(name)
}

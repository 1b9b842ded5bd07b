//! Adds a run to a store in one transaction, so that the run is stored whole or not at all.

mod agent_pipe;
mod caller;
mod checks;
mod faults;
mod findings;
mod flows;
mod freer;
mod lifetimes;
mod masks;
mod new_run;
mod releases;
mod rows;
mod run;
mod snapshots;
mod steps;

use std::path::{self, Path};

use linger_scenario_format::Masker;
use rusqlite::TransactionBehavior;

use crate::error::{Error, Result};
use crate::findings::Identifier;
use crate::store::file::{self, collect};
use crate::store::header::{self, Contents, inaccessible};
use crate::store::judgement::Judgement;
pub(crate) use caller::is_copy_code;
pub(crate) use flows::{Blame, blame, insert_stacks};
pub(crate) use freer::{freer_depth, is_in_c_library, is_in_kernel};
pub(crate) use masks::masks_of_run;
pub use new_run::{NewRun, RunName};
pub(crate) use rows::{SecretsByName, whole_copies};
pub(crate) use run::{free_name, insert_findings};

/// Reports anything that would make [`crate::save`] fail, so that no time is spent on a run that
/// cannot be stored. It creates no file.
pub fn check_can_save(path: &Path, name: Option<&str>) -> Result<()> {
    let contents = header::identify(path)?;
    if contents != Contents::Missing {
        header::check_is_writable(path)?;
    }
    if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(Error::NotAStore(path.to_owned()));
    }
    // SQLite puts its journal beside the store, so a nameless file tests that the folder is writable.
    path::absolute(path)
        .and_then(|path| tempfile::tempfile_in(path.parent().unwrap_or(&path)))
        .map_err(|cause| inaccessible(path)(cause.kind().into()))?;

    if contents != Contents::Store {
        return Ok(());
    }
    let taken: Vec<String> = Error::naming(path, || {
        let connection = file::connect(path)?;
        Ok(match file::known_format(&connection, path)? {
            Some(_) => collect(&connection, sql!("read/run_names"), [], |row| row.get(0))?,
            None => Vec::new(),
        })
    })?;
    match name.filter(|name| taken.iter().any(|it| it == name)) {
        Some(name) => Err(Error::NameTaken(name.to_owned())),
        None => Ok(()),
    }
}

/// Stores the run with one judgement for each of its checks, and returns the run's name.
pub(crate) fn add_run(
    path: &Path,
    run: &NewRun,
    judgements: &[Judgement],
    (identifier, masker): (&mut Identifier, &Masker),
) -> Result<String> {
    let totals = identifier.of_run();
    let mut connection = file::open_or_create(path)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let offsets = checks::IdOffsets::read(&transaction)?;
    let (name, run_id) = insert_findings(&transaction, run)?;
    masks::insert(
        &transaction,
        (run_id, run),
        judgements,
        (&identifier.masks, masker),
    )?;
    steps::insert(&transaction, run_id, run, masker)?;
    findings::insert(&transaction, run_id, &totals, judgements, &offsets)?;
    let judged = run.scenario.checks.iter().zip(judgements);
    checks::insert(&transaction, run_id, judged, offsets)?;
    transaction.commit()?;
    Ok(name)
}

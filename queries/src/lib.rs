//! Keeps runs in SQLite, judges their checks, and presents what they found.
//!
//! | Module | Job | Uses |
//! |---|---|---|
//! | `store` | Writes runs to the database file, and reads them back as types. | |
//! | `findings` | Gives leaks identities that survive a rebuild. | |
//! | [`baseline`] | Reads and updates the file of findings that are accepted. | `findings` |
//! | `judge` | Gives each of a scenario's checks a verdict. | `store`, `baseline` |
//! | [`wording`] | Puts stored values into words for people. | `store` |
//! | `report` | Draws runs as an HTML page. | `store`, `wording` |
//!
//! The schema and the statements are in `sql/`. The views there are the public interface.

/// The text of a file in `sql/`, named without its extension.
macro_rules! sql {
    ($($name:literal),+) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/sql/", $($name,)+ ".sql"))
    };
}

pub mod baseline;
mod error;
mod findings;
mod judge;
mod report;
mod store;
pub mod wording;

use std::path::Path;

use linger_scenario_format::Masker;

pub use error::{Error, Result};
pub use findings::{Amount, DERIVED, Description};
pub use judge::{compile_checks, count_failed_checks};
pub use report::{Cure, Leftover, MissingRun, Report, report_without_runs};
pub use store::*;

/// Judges the run's checks, stores the run with their verdicts, and returns the run's name. If
/// another run has taken the wanted name since [`check_can_save`], a number is added to the name.
pub fn save(path: &Path, run: &NewRun) -> Result<String> {
    let masker = Masker::new(&run.scenario.script.secrets);
    let mut identifier = findings::Identifier::new(run, &masker);
    let judgements = judge::judge_checks(run, Some(&mut identifier))?;
    Error::naming(path, || {
        store::write::add_run(path, run, &judgements, (&mut identifier, &masker))
    })
}

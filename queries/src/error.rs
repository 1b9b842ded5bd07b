//! The errors of this crate.

use std::io;
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no store at {0}; make one with `linger run`, or name another with --store")]
    NoStore(PathBuf),
    #[error(
        "{0} is not a linger store, so linger has not changed it; name another file with --store"
    )]
    NotAStore(PathBuf),
    #[error(
        "the store {path} has format {found}, and this linger knows format {known}; \
         use the linger that wrote it, or name another file with --store"
    )]
    OtherFormat {
        path: PathBuf,
        found: i32,
        known: i32,
    },
    #[error("cannot use {path} as the store: {cause}; name another file with --store")]
    Inaccessible { path: PathBuf, cause: io::Error },
    #[error("the store holds no run; make one with `linger run`")]
    NoRuns,
    #[error("the store already has a run named `{0}`; choose another --name")]
    NameTaken(String),
    #[error("there is no {kind} `{name}`; {}", list(.choices))]
    NotFound {
        kind: &'static str,
        name: String,
        choices: Vec<String>,
    },
    #[error("the store has no residue row {0}; `linger where` lists rows with their ids")]
    NoRow(i64),
    #[error("the store has no flow {0}; the view `flows` lists the valid ids")]
    NoFlow(i64),
    #[error("the store has no release {0}; the view `releases` lists the valid ids")]
    NoRelease(i64),
    #[error("the store has no fault {0}; the view `faults` lists the valid ids")]
    NoFault(i64),
    #[error(
        "cannot compare `{0}` with `{1}`: name two different runs that share a snapshot and a secret"
    )]
    Incomparable(String, String),
    #[error("cannot merge {0}: it is not a linger store, or it holds no run")]
    NotMergeable(PathBuf),
    #[error("cannot merge {0} into itself; name another destination with --store")]
    MergeWithItself(PathBuf),
    /// `place` is the file's path, and the line if there is one to blame.
    #[error("the baseline {place}: {problem}")]
    BadBaseline { place: String, problem: String },
    #[error("cannot run this SQL: {0}")]
    BadSql(String),
    #[error(transparent)]
    BadCheck(linger_scenario_format::Error),
    #[error(
        "the store {path} is damaged: {cause}; restore it from a copy, delete it, or name another \
         file with --store"
    )]
    Damaged { path: PathBuf, cause: String },
    #[error("cannot read or write the store {path}: {cause}")]
    Unusable {
        path: PathBuf,
        cause: rusqlite::Error,
    },
    #[error("cannot read or write the store: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("the store is damaged: a list of positions is not JSON: {0}")]
    Positions(#[from] serde_json::Error),
    #[error("cannot make a pcap file of the run's packets: {0}")]
    Pcap(String),
    #[error("cannot draw the report: {0}")]
    Report(#[from] askama::Error),
}

impl Error {
    /// Whether the user asked for something wrong, as opposed to the work failing.
    pub fn is_bad_input(&self) -> bool {
        !matches!(
            self,
            Self::Damaged { .. }
                | Self::Unusable { .. }
                | Self::Sqlite(_)
                | Self::Positions(_)
                | Self::Pcap(_)
                | Self::Report(_)
        )
    }

    /// Does some work on the store at `path`, and names that file in any error about its contents.
    pub(crate) fn naming<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let damaged = |cause| Self::Damaged {
            path: path.to_owned(),
            cause,
        };
        work().map_err(|error| match error {
            Self::Sqlite(cause) if shows_damage(&cause) => damaged(cause.to_string()),
            Self::Sqlite(cause) => Self::Unusable {
                path: path.to_owned(),
                cause,
            },
            Self::Positions(cause) => damaged(format!("a list of positions is not JSON: {cause}")),
            other => other,
        })
    }
}

fn shows_damage(error: &rusqlite::Error) -> bool {
    use rusqlite::Error::{FromSqlConversionFailure, IntegralValueOutOfRange, InvalidColumnType};
    matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
    ) || matches!(
        error,
        FromSqlConversionFailure(..) | IntegralValueOutOfRange(..) | InvalidColumnType(..)
    )
}

fn list(choices: &[String]) -> String {
    match choices {
        [] => "the run has none".to_owned(),
        _ => format!("try `{}`", choices.join("`, `")),
    }
}

//! Why a stage of the pipeline failed.

use std::fmt::Display;

pub type Result<T> = std::result::Result<T, Error>;

/// Each variant holds a complete message for the user, with any secret masked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The user made a mistake. Nothing was played or stored.
    #[error("{0}")]
    BadInput(String),
    /// Something else went wrong, so linger cannot say whether the checks would pass.
    #[error("{0}")]
    NoVerdict(String),
}

impl Error {
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::BadInput(_))
    }

    fn new(is_bad_input: bool, cause: impl Display) -> Self {
        match is_bad_input {
            true => Self::BadInput(cause.to_string()),
            false => Self::NoVerdict(cause.to_string()),
        }
    }
}

impl From<linger_scenario_format::Error> for Error {
    fn from(error: linger_scenario_format::Error) -> Self {
        Self::BadInput(error.to_string())
    }
}

impl From<linger_queries::Error> for Error {
    fn from(error: linger_queries::Error) -> Self {
        Self::new(error.is_bad_input(), error)
    }
}

impl From<linger_build_cache::Error> for Error {
    fn from(error: linger_build_cache::Error) -> Self {
        Self::new(error.is_bad_input(), error)
    }
}

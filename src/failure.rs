//! Why a command did not succeed, and the exit status that says so.

use std::fmt::Display;

pub type Result<T = ()> = std::result::Result<T, Failure>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// A check failed, or a diff found new residue.
    Failed = 1,
    /// The usage or the input was wrong, and nothing was run or changed.
    BadInput = 2,
    /// Something kept linger from judging the checks.
    NoVerdict = 3,
}

impl Status {
    /// Returns the exit status. For `git bisect run`, 125 skips the commit and 128 stops the bisection.
    pub fn code(self, bisect: bool) -> u8 {
        match (self, bisect) {
            (Self::NoVerdict, true) => 125,
            (Self::BadInput, true) => 128,
            _ => self as u8,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub status: Status,
    pub message: String,
}

impl Failure {
    pub fn failed(message: impl Display) -> Self {
        Self {
            status: Status::Failed,
            message: message.to_string(),
        }
    }

    pub fn bad_input(message: impl Display) -> Self {
        Self::of(true, message)
    }

    pub fn no_verdict(message: impl Display) -> Self {
        Self::of(false, message)
    }

    fn of(is_bad_input: bool, message: impl Display) -> Self {
        Self {
            status: match is_bad_input {
                true => Status::BadInput,
                false => Status::NoVerdict,
            },
            message: message.to_string(),
        }
    }
}

impl From<linger_pipeline::Error> for Failure {
    fn from(error: linger_pipeline::Error) -> Self {
        Self::of(error.is_bad_input(), error)
    }
}

impl From<linger_scenario_format::Error> for Failure {
    fn from(error: linger_scenario_format::Error) -> Self {
        Self::bad_input(error)
    }
}

impl From<linger_queries::Error> for Failure {
    fn from(error: linger_queries::Error) -> Self {
        Self::of(error.is_bad_input(), error)
    }
}

impl From<linger_build_cache::Error> for Failure {
    fn from(error: linger_build_cache::Error) -> Self {
        Self::of(error.is_bad_input(), error)
    }
}

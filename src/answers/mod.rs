//! Builds the text and the records that `run`, `check`, `exec`, `where` and `why` print.

pub mod faults;
pub mod findings;
mod leaks;
mod overview;
pub mod releases;
pub mod symbols;
mod whereabouts;
mod why;

use linger_queries::Run;

pub use leaks::{Sources, cure, leaks};
pub use overview::{check, checks, lifetimes, losses, timeline};
pub use whereabouts::Whereabouts;
pub use why::Explanation;

use crate::failure::{Failure, Result};

/// Fails if the run has no verdict.
pub fn verdict(run: &Run) -> Result {
    match &run.failure {
        None => Ok(()),
        Some(reason) => Err(Failure::no_verdict(format!("no verdict: {reason}"))),
    }
}

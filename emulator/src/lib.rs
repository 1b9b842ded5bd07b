//! Runs a script in QEMU with the taint engine inside.
//!
//! QEMU is loaded into a child process, so that its crash is only an error message. The child is
//! [`Job::child_program`], usually the calling program itself, whose `main` must therefore begin
//! with [`serve_if_child`].

mod boot;
mod branches;
mod child;
pub mod conversation;
mod error;
mod findings;
mod hardware;
mod job;
mod keys;
mod output;
mod play;
mod protocol;
mod reading;
mod run;
mod symbols;
mod twins;

pub use child::{Vocabulary, serve_if_child};
pub use error::Error;
pub use job::{AddedPackages, Event, Failure, Hardware, Job, Outcome, Stream, Tracking};
pub use run::run;
pub use symbols::kernel_moments;
pub use twins::{TrialJudge, TwinPlan};

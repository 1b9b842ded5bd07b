//! Takes a scenario from its file to a stored run. The command, the tests and the benchmarks all
//! go through these four stages:
//!
//! | Stage | Call | Result |
//! |---|---|---|
//! | Read and validate the scenario | [`Plan::load`] | [`Plan`] |
//! | Build QEMU and the guest | [`Plan::build`] | [`Built`], which holds the emulator's job |
//! | Play the script | [`Built::play`] | [`linger_emulator::Outcome`] |
//! | Judge the checks and save the run | [`Plan::store`] | [`Stored`] |
//!
//! This crate never prints and never reads standard input. Progress and questions go to callbacks.
//!
//! ```no_run
//! # use std::sync::Arc;
//! use linger_pipeline::{Cache, Plan, RunName, Settings};
//!
//! # fn main() -> linger_pipeline::Result<()> {
//! // The emulator runs in a child process, which is this program started again.
//! linger_emulator::serve_if_child();
//!
//! let cache = Arc::new(Cache::open(Arc::new(|_progress| {}))?);
//! let plan = Plan::load("apache-login".as_ref(), &Settings::default())?;
//! let built = plan.build(&cache, &|_install_command: &str| false)?;
//! let outcome = built.play(&mut |_event| {})?;
//! let stored = plan.store(&built, &outcome, "linger.db".as_ref(), RunName::Numbered("login"))?;
//! # Ok(())
//! # }
//! ```

mod build;
mod bundle;
mod debug_files;
mod error;
mod fingerprints;
mod host_packages;
pub mod host_program;
mod layers;
mod parallel;
mod plan;
mod qemu;
mod store;
mod trial;
mod versions;

pub use build::Built;
pub use bundle::export_for_bundle;
pub use debug_files::{DEBUGINFOD_VARIABLE, DebugFile, DebugFinder, Renamer, SymbolSources};
pub use error::{Error, Result};
pub use fingerprints::changed_secret;
pub use host_packages::{InstallPrompt, ensure_host_packages};
pub use linger_build_cache::Cache;
pub use linger_queries::RunName;
pub use plan::{Plan, Settings};
pub use store::{Stored, tracking_name};
pub use versions::DOTCONFIG_CHANGES;

//! Builds artefacts from Debian's packages and caches them by content.
//!
//! A [`Key`] names an artefact by its inputs. [`Cache::artefact`] returns its folder, and first
//! runs a [`Stage`] to fill that folder if it is missing.

mod apt;
mod cache;
mod error;
pub mod files;
mod host_packages;
mod key;
mod lock;
mod progress;
mod stage;
mod supervisor;
mod upkeep;

pub use apt::{Apt, DEBIAN_SUITE};
pub use cache::Cache;
pub use error::{Error, IoContext, Result};
pub use host_packages::{ensure_host_packages, ensure_host_packages_and, missing_host_packages};
pub use key::Key;
pub use progress::Progress;
pub use stage::Stage;
pub use upkeep::{Entry, Prune, Pruned};

//! Builds artefacts from Debian's packages and caches them by content.
//!
//! A [`Key`] names an artefact by a hash of its recipe. [`Cache::artefact`] returns the artefact's
//! folder, and first runs a [`Stage`] to fill that folder if it is missing or damaged.
//!
//! The versions of Debian's packages are not part of a key, so an artefact stays the same when
//! Debian publishes an update. Each entry records those versions as its [`Inputs`] instead, and
//! [`Prune::Outdated`] removes the entries that the archive has left behind.

mod apt;
mod bundle;
mod cache;
mod error;
pub mod files;
mod health;
pub mod host_packages;
mod inputs;
mod key;
mod lock;
mod manifest;
mod mirror;
mod outdated;
mod patch;
mod progress;
mod stage;
mod suite;
mod supervisor;
mod upkeep;

pub use apt::{Apt, newest_of, planned, unpack_package};
pub use bundle::bundle_folder;
pub use cache::Cache;
pub use error::{Error, IoContext, Result};
pub use health::Damage;
pub use inputs::{Input, Inputs, Origin};
pub use key::Key;
pub use patch::{Patch, PatchTarget, Rejection};
pub use progress::Progress;
pub use stage::Stage;
pub use suite::{DEBIAN_SUITE, Suite};
pub use upkeep::{Entry, Prune, Pruned};

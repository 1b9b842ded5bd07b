//! Reads scenario files and resolves them into scripts.

mod checks;
mod error;
mod exec;
mod fields;
mod filters;
mod folder;
mod guest;
pub mod host_program;
mod kernel;
mod keyboard;
pub mod limits;
mod mask;
mod scenario;
pub mod script;
mod secrets;
mod seeded;
mod steps;
mod template;

pub use checks::{Allowance, Check, Condition, Expectation};
pub use error::Error;
pub use exec::copy_ends;
pub use folder::{GuestFile, built_in_names};
pub use guest::Guest;
pub use kernel::Kernel;
pub use mask::{mask_bytes, mask_secrets};
pub use scenario::{Options, Scenario};

/// For editors. It knows the keys and their types; [`Scenario::load`] checks the rest.
pub const JSON_SCHEMA: &str = include_str!("../scenario.schema.json");

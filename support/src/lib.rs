//! Code that linger's tests and benchmarks share.
//!
//! A test that boots a guest makes a [`Site`], runs the `linger` command in it, and then queries
//! the store. To check the exact tags that a guest's program leaves, it uses a [`rig::Rig`]. A test
//! that needs a store but no guest takes its runs from [`made_up`].

mod answer;
pub mod bench;
mod host;
pub mod jdk;
pub mod made_up;
mod modes;
pub mod rig;
mod rows;
pub mod shred_examples;
mod site;

pub use answer::Answer;
pub use host::{ROOT, ask, cache, compile, linger_path, need_host_packages, scratch_folder};
pub use site::Site;

/// The secret of most tests, and of the built-in scenarios.
pub const PASSWORD: &str = "Zq7vK2xW9pLm4RtY";

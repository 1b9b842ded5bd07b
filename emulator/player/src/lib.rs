//! Plays a script against a machine, on the machine's own clock.

mod machine;

pub use machine::{Machine, Tagged};

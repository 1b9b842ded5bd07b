//! The flow log: who wrote each tainted byte, and which earlier copy it came from.
//!
//! A load that meets taint leaves a record in [`Loads`] of the copies that it read. Each register
//! has an *origin*, which names such a record and which generated code moves along with the
//! register's value. A store looks its parent up through the origins that its [`Route`] names, and
//! enters the new copy in the [`Log`].

mod last_writers;
mod loads;
mod log;
mod route;
mod sampler;
#[cfg(test)]
mod tests;

pub use last_writers::Location;
pub use loads::{Load, Loads, WIDEST, forget_general_origins, origin_of};
pub use log::{Act, Author, Entry, Log};
pub use route::{Cells, Route, Routes};
pub use sampler::{Permit, Sampler, Sampling};

//! The flow log, which records who wrote each tainted byte and which earlier copy it came from.
//!
//! Tags show that a byte came from the secret, but not how it got there. To answer that, each copy
//! is logged as a *flow* whose *parent* is the flow that it was copied from. The difficulty is that
//! data passes through registers between the load and the store:
//!
//! ```text
//! mov rax, [rsi]    load 7 reads bytes that flow 3 wrote; the origin of rax becomes 7
//! mov rbx, rax      the origin of rbx becomes 7
//! mov [rdi], rbx    origin 7 leads back to flow 3, which is the new flow's parent
//! ```
//!
//! - [`Loads`] remembers recent tainted loads, and the flows that they read.
//! - A register's *origin* is the number of such a load. Generated code moves it with the value.
//! - The [`Route`] of an access says which registers' origins it reads and sets.
//! - [`Log`] holds the flows, and knows the last writer of each tainted byte.
//! - For a long secret, each byte's [offset](crate::offset) takes the same way as its flow.
//! - [`Sampler`] lets most accesses skip all of this when there are too many to log.

mod flow;
mod last_writers;
mod loads;
mod log;
mod offset_map;
mod offset_search;
mod route;
mod sampler;
#[cfg(test)]
mod tests;

pub use flow::{Act, Author, LoggedFlow};
pub use last_writers::Location;
pub use loads::{Load, Loads, WIDEST, forget_general_origins, origin_of};
pub use log::Log;
pub use route::{RegisterSet, Route, Routes};
pub use sampler::{Permit, Sampler, Sampling};

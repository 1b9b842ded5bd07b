//! Plays a script against a machine, on the machine's own clock.
//!
//! Nothing here reads the host's time or opens a socket, so a run can be replayed exactly. All that
//! the guest sends is untrusted, and is kept only in bounded buffers.

mod agent;
mod clock;
mod console;
mod http;
mod machine;
mod network;
mod output;
mod player;
mod steps;
mod tagging;

pub use machine::{Machine, Tagged, Written};
pub use player::{Player, Progress};

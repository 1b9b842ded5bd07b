//! Carries out a scenario's steps against a machine: it runs commands, types, and sends requests.
//!
//! The [`Player`] is everything outside the guest: its user, its network peer, and the other end of
//! its agent. It never blocks. The emulator passes it whatever the guest sends and calls
//! [`Player::tick`], which does what is due through the [`MachineControls`] trait and says when to call
//! again. Bytes that spell the secret are tagged as they are handed to the machine.
//!
//! Nothing here reads the host's clock or opens a socket, so a run can be replayed exactly.
//! Everything that the guest sends is untrusted, and is kept only in bounded buffers.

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
mod terminal;
mod tls;
mod transcript;

pub use machine::{MachineControls, Tagged, Written};
pub use player::{PlayStatus, Player, STOPPED};
pub use terminal::Terminal;
pub use tls::SessionKey;
pub use transcript::Said;

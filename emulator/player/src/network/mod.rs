//! The only other host on the guest's network.
//!
//! It is a TCP/IP stack (smoltcp) that runs in this process on guest time, so the guest has no
//! route to the real network and every packet can be replayed. smoltcp knows nothing of tags, so
//! `link` adds them to each outgoing frame.

mod client;
mod connection;
mod datagram;
mod link;
mod peer;

pub use client::Client;
use connection::Connection;
pub use datagram::Datagram;
pub use peer::{GUEST_ADDRESS, Network};

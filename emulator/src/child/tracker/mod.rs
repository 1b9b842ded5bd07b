//! Moves tags wherever generated code does not move them by itself, and keeps the flow log.
//!
//! Generated code handles registers, and the memory accesses that meet no taint. That leaves the
//! accesses that do (`accesses.rs`), port I/O (`devices.rs`), DMA (`dma.rs`), and QEMU's
//! helpers (`state.rs`).

mod accesses;
mod devices;
mod dma;
mod recorder;
mod state;

pub use accesses::{Access, Piece};
pub use devices::DiskTransfer;
pub use dma::{Dma, Endpoint};
pub use state::Tracker;

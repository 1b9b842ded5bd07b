//! What watches a running guest.
//!
//! Each observer has one subject and owns all its state. It hears typed [`Event`]s, reads the stopped
//! machine through a [`Scene`], and answers with [`Effect`]s, which the emulator carries out. No
//! observer calls QEMU or another observer, so each can be tested against a saved machine.
//!
//! To add an observer, implement `Observer` in a module of its own, and list it in `all.rs`.

mod all;
mod arguments;
mod births;
mod declarations;
mod event;
mod exits;
mod family;
mod freed;
mod function_probes;
mod function_snapshots;
mod kefence;
mod kernel_functions;
mod kernel_snapshots;
mod key_uses;
mod library_rules;
mod lifetimes;
mod merges;
mod observer;
mod process_probes;
mod program_functions;
mod releases;
mod requests;
mod scene;
mod script_ends;

pub use all::{Brief, Interest, Observers};
pub use event::{Effect, Event, KeyUse, MemoryAccess, RamPart, SnapshotKind};
pub use family::Family;
pub use freed::{FreedMemory, FreedPart};
pub use kefence::Kefence;
pub use kernel_snapshots::check_kernel_moment;
pub use library_rules::LibraryRules;
pub use lifetimes::HeapLifetimes;
pub use observer::Heard;
pub use releases::Frees;
pub use scene::Scene;

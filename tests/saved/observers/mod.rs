//! Tells the observers of events in a saved machine, and checks what they ask for and record.

mod births;
mod exits;
mod family;
mod frees;
mod function_snapshots;
mod harness;
mod kefence;
mod kernel_snapshots;
mod key_uses;
mod lifetimes;
mod memory;
mod process_probes;
mod requests;

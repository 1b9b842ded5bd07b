//! The flow log of a running guest, with Linux's names for writers and holders.
//!
//! The taint engine's log knows only numbers: which author copied which bytes from where. The
//! [`Journal`] gives those numbers their meaning. For each copy it notes the task and the call
//! stack that made it, and what the page was being used for at that moment.

mod compression;
mod computed;
mod export;
mod journal;
mod loaders;
mod moves;
mod names;
mod reading;
mod registers;
mod relocations;
mod spaces;
mod stopped;
mod written_pages;

pub use computed::Store;
pub use export::Export;
pub use journal::{AccessPart, Journal};
pub use names::Names;
pub use reading::WriterRun;
pub use spaces::{DeviceWriter, DiskId, Space};
pub use stopped::{CpuIndex, Position, StoppedCpu, TaggedMemory, cpu_state};
pub use written_pages::WrittenPages;

//! Builds kernels and address spaces by hand, for unit tests.

mod btf;
mod kernel;
mod page_tables;

pub use btf::BtfBuilder;
pub use kernel::{FakeMachine, KernelBuilder};
pub use page_tables::PageTables;

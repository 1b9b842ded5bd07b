//! Reads runs back. Stored text becomes a type here, so nothing outside the store compares names.

pub mod bytes;
pub mod change_kind;
pub mod changes;
pub mod charts;
pub mod checks;
pub mod columns;
pub mod faults;
pub mod findings;
pub mod flows;
pub mod frames;
pub mod holder;
pub mod lifetimes;
pub mod provenance;
pub mod releases;
pub mod replay;
pub mod rows;
pub mod runs;
pub mod secrets;
pub mod settings;
pub mod summary;
pub mod trace;

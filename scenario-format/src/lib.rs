//! Reads scenario files and resolves them into scripts.

pub mod script;

// SHIM: use `linger_pipeline::Stored`.
pub use linger_pipeline::Stored as Played;

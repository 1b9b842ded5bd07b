//! `linger debug` and `linger dump`, which play a stored run again up to one of its moments.

pub mod debug;
pub mod dump;
mod rebuild;

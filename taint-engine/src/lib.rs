//! Tags, shadow rules, helper models and residue.

pub mod cpu;
pub mod helpers;
pub mod ir;
pub mod opcodes;
pub mod pass;
pub mod residue;
pub mod tag;

//! Tags, shadow rules, helper models, the flow log and residue.

pub mod cpu;
pub mod elastic;
pub mod flows;
pub mod helpers;
pub mod ir;
pub mod lifetimes;
pub mod opcodes;
pub mod pass;
pub mod residue;
pub mod tag;

const PAGE: usize = 4096;

//! Tags, shadow rules, helper models and residue.

pub mod residue;
pub mod tag;

//! The process, file or device that holds a copy.

use std::cmp::Ordering;

use linger_records::{Medium, Owner, Region};
use rusqlite::Row;

use super::columns::{named, optional_named, region};
use crate::store::masks::{Masked, Masks};

/// The columns that `residue` and `flows` share to say where bytes are. Its names are masked.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Holder {
    /// A row's `place`, or a flow's `medium`.
    pub place: Medium,
    pub owner: Option<Owner>,
    pub process: Option<String>,
    pub pid: Option<u32>,
    pub path: Option<String>,
    pub region: Option<Masked<Region>>,
}

impl Holder {
    pub(crate) fn of(row: &Row, place_column: &str, masks: &Masks) -> rusqlite::Result<Self> {
        Ok(Self {
            place: named(row, place_column)?,
            owner: optional_named(row, "owner")?,
            process: masks.get(row, "process")?,
            pid: row.get("pid")?,
            path: masks.get(row, "path")?,
            region: region(row, masks)?,
        })
    }

    /// The region for code to match on. Print the field `region` instead, which is masked.
    pub fn region(&self) -> Option<&Region> {
        self.region.as_ref().map(Masked::value)
    }

    /// Whether this is a register or a stack, where most bytes stay only briefly.
    pub fn is_scratch(&self) -> bool {
        self.place == Medium::Register
            || matches!(self.region(), Some(Region::Stack | Region::KernelStack))
    }

    fn sort_key(&self) -> impl Ord {
        (
            self.place.name(),
            self.owner.map(Owner::name),
            &self.process,
            self.pid,
            &self.path,
            self.region.as_ref().map(Masked::text),
        )
    }
}

/// Holders sort alphabetically, by the names that are printed for them.
impl Ord for Holder {
    fn cmp(&self, other: &Self) -> Ordering {
        self.sort_key().cmp(&other.sort_key())
    }
}

impl PartialOrd for Holder {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

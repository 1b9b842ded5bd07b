//! Counts the bytes that rows cover. Shared memory has one row for each process that maps it,
//! but its bytes count only once.

use std::collections::HashMap;

use linger_records::{Place, Region};

use super::columns::named;

/// The range of addresses that a row covers.
#[derive(Clone)]
pub(crate) struct Extent {
    /// The address space: each place has its own, and so does each register.
    space: (Place, Option<Region>),
    start: u64,
    end: u64,
}

impl Extent {
    pub fn of(row: &rusqlite::Row) -> rusqlite::Result<Self> {
        let place = named(row, "place")?;
        let register = match place {
            Place::Register => row.get::<_, Option<String>>("region")?,
            _ => None,
        };
        let start: u64 = row.get("address")?;
        Ok(Self {
            space: (place, register.as_deref().map(Region::from)),
            start,
            end: start + row.get::<_, u64>("length")?,
        })
    }
}

pub(crate) fn distinct_bytes<'a>(extents: impl IntoIterator<Item = &'a Extent>) -> u64 {
    let mut extents: Vec<_> = extents.into_iter().collect();
    extents.sort_unstable_by_key(|extent| extent.start);
    let mut counted_up_to = HashMap::new();
    let mut total = 0;
    for extent in extents {
        let reached = counted_up_to.entry(&extent.space).or_insert(0);
        total += extent.end.saturating_sub(extent.start.max(*reached));
        *reached = extent.end.max(*reached);
    }
    total
}

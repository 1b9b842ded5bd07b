//! Counts the bytes that rows cover. Memory that processes share has a row for each of them, and
//! still counts once.

use std::collections::BTreeMap;

use linger_records::Place;

/// Where a row lies.
#[derive(Clone)]
pub(crate) struct Extent {
    /// The place, and for a register its name: addresses compare only within one of these.
    space: (String, Option<String>),
    start: u64,
    end: u64,
}

impl Extent {
    pub fn of(row: &rusqlite::Row) -> rusqlite::Result<Self> {
        let place: String = row.get("place")?;
        let register = match place == Place::Register.name() {
            true => row.get("region")?,
            false => None,
        };
        let start: u64 = row.get("address")?;
        Ok(Self {
            space: (place, register),
            start,
            end: start + row.get::<_, u64>("length")?,
        })
    }
}

pub(crate) fn distinct_bytes<'a>(extents: impl IntoIterator<Item = &'a Extent>) -> u64 {
    let mut extents: Vec<_> = extents.into_iter().collect();
    extents.sort_unstable_by_key(|extent| extent.start);
    let mut counted_up_to = BTreeMap::new();
    let mut total = 0;
    for extent in extents {
        let reached = counted_up_to.entry(&extent.space).or_insert(0);
        total += extent.end.saturating_sub(extent.start.max(*reached));
        *reached = extent.end.max(*reached);
    }
    total
}

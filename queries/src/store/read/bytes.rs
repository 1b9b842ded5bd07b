//! Counts the bytes that rows cover. Shared memory has one row for each process that maps it,
//! but its bytes count only once.

use std::collections::HashMap;
use std::ops::Range;

use linger_records::{Place, Region};

use super::columns::named;

/// An address space. Each place has its own, and so does each register.
type Space = (Place, Option<Region>);

/// The range of addresses that a row covers.
#[derive(Clone)]
pub(crate) struct Extent {
    space: Space,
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

/// The addresses that some rows cover, as sorted ranges that do not overlap.
#[derive(Default)]
pub(crate) struct Coverage(HashMap<Space, Vec<Range<u64>>>);

impl Coverage {
    pub fn of<'a>(extents: impl IntoIterator<Item = &'a Extent>) -> Self {
        let mut extents: Vec<_> = extents.into_iter().collect();
        extents.sort_unstable_by_key(|extent| extent.start);
        let mut coverage = Self::default();
        for extent in extents {
            let ranges = coverage.0.entry(extent.space.clone()).or_default();
            match ranges.last_mut().filter(|last| extent.start <= last.end) {
                Some(last) => last.end = last.end.max(extent.end),
                None => ranges.push(extent.start..extent.end),
            }
        }
        coverage
    }

    /// How many of the extent's bytes are not covered.
    pub fn bytes_outside(&self, extent: &Extent) -> u64 {
        self.missing(&extent.space, &(extent.start..extent.end))
    }

    /// How many bytes are covered here, but not by `other`.
    pub fn bytes_without(&self, other: &Self) -> u64 {
        let of_space = |(space, ranges): (&Space, &Vec<Range<u64>>)| -> u64 {
            ranges.iter().map(|it| other.missing(space, it)).sum()
        };
        self.0.iter().map(of_space).sum()
    }

    fn missing(&self, space: &Space, range: &Range<u64>) -> u64 {
        let ranges = self.0.get(space).map_or(&[][..], Vec::as_slice);
        let later = &ranges[ranges.partition_point(|it| it.end <= range.start)..];
        let overlapping = later.iter().take_while(|it| it.start < range.end);
        let overlaps = overlapping.map(|it| it.end.min(range.end) - it.start.max(range.start));
        range.end - range.start - overlaps.sum::<u64>()
    }
}

pub(crate) fn distinct_bytes<'a>(extents: impl IntoIterator<Item = &'a Extent>) -> u64 {
    Coverage::of(extents).bytes_without(&Coverage::default())
}

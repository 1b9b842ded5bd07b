//! Finds the bytes that differ between twins and that no row covers. Taint has missed them, or they
//! were given back in a form that nobody can read.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::ops::Range;

use super::evidence::{Addition, Home, Site, When};
use super::public::Public;
use super::rows::{Moments, RowsAt};

/// A clock's value may agree in a byte by chance, so noise is told in units of this many bytes.
const NOISE_UNIT: usize = 4;
/// Bytes that lie this close share a row.
const MAX_GAP: usize = 7;
const MAX_ADDITIONS: usize = 1 << 15;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Byte {
    Harmless,
    /// The byte has a row, so no other row may take it in.
    InRow,
    Hidden {
        is_tainted: bool,
    },
}

/// The bytes that differ between twins, are not public, and have no row.
#[derive(Default)]
pub struct HiddenBytes {
    pub additions: Vec<Addition>,
    /// Whether some are untainted, and were found when the twins' clocks differed.
    pub may_be_noise: bool,
    /// Whether some lie in a page that only the twin has, so that they can get no row.
    pub has_twin_only: bool,
    /// Whether there are more than can get a row.
    pub is_cut_short: bool,
    pub noise_bytes: u64,
    /// For each block, the offsets that are settled. Each secret's play sees the same bytes.
    settled: HashMap<(When, Site), Vec<Range<usize>>>,
}

/// One pass over one moment of one play.
pub struct Search<'a> {
    pub secret: &'a str,
    /// The index of the moment in that play.
    pub number: usize,
    pub moments: Moments<'a>,
    /// This pairs the run with a replay that differs only in its timing.
    pub retimed: Option<Moments<'a>>,
    pub rows: RowsAt<'a>,
    pub public: &'a Public,
    /// Whether the pass is for the bytes that this play's secret has tainted, or for the others.
    pub is_tainted: bool,
}

impl HiddenBytes {
    pub fn add(&mut self, search: &Search) -> io::Result<()> {
        let Moments { own, twin, .. } = search.moments;
        let homes = BTreeSet::from_iter(own.blocks.keys().chain(twin.blocks.keys()));
        for home in homes.into_iter().filter(|it| it.pid().is_some()) {
            let bytes = [own, twin].map(|it| it.blocks.get(home).map(|block| block.bytes));
            if bytes[0] != bytes[1] && !self.is_cut_short {
                self.add_block(search, home)?;
            }
        }
        Ok(())
    }

    fn add_block(&mut self, search: &Search, home: &Home) -> io::Result<()> {
        let Moments { own, twin, spool } = search.moments;
        let is_secret = search.moments.secret_bytes(home, search.public)?;
        let Some(block) = own.blocks.get(home) else {
            self.has_twin_only |= is_secret.contains(&true);
            return Ok(());
        };
        self.has_twin_only |= is_secret[block.bytes.size..].contains(&true);
        let tags = spool.read(block.tags)?;
        let mut bytes = Vec::from_iter(is_secret.iter().zip(tags).map(|it| match it {
            (true, tag) => Byte::Hidden {
                is_tainted: tag != 0,
            },
            (false, _) => Byte::Harmless,
        }));

        let (site, size) = (&block.site, bytes.len());
        let offset = |address: u64| (address.saturating_sub(site.address) as usize).min(size);
        let in_rows = search.rows.overlapping(site, size);
        let in_rows = in_rows.map(|row| offset(row.address)..offset(row.address + row.length));
        let settled = self
            .settled
            .entry((own.moment.when(), site.clone()))
            .or_default();
        for range in in_rows.chain(settled.iter().cloned()) {
            bytes[range.start.min(size)..range.end.min(size)].fill(Byte::InRow);
        }
        if let Some(retimed) = search.retimed.filter(|_| !search.is_tainted) {
            for at in noise(&bytes, &retimed.pairs(home)?) {
                (bytes[at], self.noise_bytes) = (Byte::InRow, self.noise_bytes + 1);
                settled.push(at..at + 1);
            }
        }
        for range in ranges(&bytes, search.is_tainted) {
            self.may_be_noise |= !search.is_tainted && own.moment.guest_ns != twin.moment.guest_ns;
            self.additions.push(Addition {
                secret: search.secret.to_owned(),
                moment: search.number,
                site: site.at(site.address + range.start as u64),
                length: range.len() as u64,
            });
            settled.push(range);
        }
        self.is_cut_short = self.additions.len() > MAX_ADDITIONS;
        Ok(())
    }
}

/// Gives the offsets of the hidden, untainted bytes that also change when only the timing does.
fn noise(bytes: &[Byte], retimed: &[[u8; 2]]) -> Vec<usize> {
    let is_noise = |&at: &usize| {
        let mut unit = retimed
            .iter()
            .skip(at / NOISE_UNIT * NOISE_UNIT)
            .take(NOISE_UNIT);
        bytes[at] == Byte::Hidden { is_tainted: false } && unit.any(|[own, other]| own != other)
    };
    (0..bytes.len()).filter(is_noise).collect()
}

/// Gives the ranges that get a row each. They have the hidden bytes whose taint is as given.
fn ranges(bytes: &[Byte], is_tainted: bool) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for at in (0..bytes.len()).filter(|&at| bytes[at] == Byte::Hidden { is_tainted }) {
        let is_gap =
            |gap: &[Byte]| gap.len() <= MAX_GAP && gap.iter().all(|it| *it == Byte::Harmless);
        match ranges.last_mut() {
            Some(last) if is_gap(&bytes[last.end..at]) => last.end = at + 1,
            _ => ranges.push(at..at + 1),
        }
    }
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_untainted_bytes_in_a_unit_that_changes_with_the_timing_are_noise() {
        let mut bytes = [Byte::Hidden { is_tainted: false }; 8];
        bytes[0] = Byte::Hidden { is_tainted: true };
        let mut retimed = [[7, 7]; 8];
        retimed[1] = [7, 8];
        assert_eq!(noise(&bytes, &retimed), [1, 2, 3]);
    }

    #[test]
    fn close_bytes_share_a_row_unless_another_row_lies_between() {
        let bytes = b"h.h........hRhth".map(|it| match it {
            b'.' => Byte::Harmless,
            b'R' => Byte::InRow,
            other => Byte::Hidden {
                is_tainted: other == b't',
            },
        });
        assert_eq!(ranges(&bytes, false), [0..3, 11..12, 13..14, 15..16]);
        assert_eq!(ranges(&bytes, true), vec![14..15; 1]);
    }
}

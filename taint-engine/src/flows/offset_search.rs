//! Works out the offsets of a value's bytes, from the loads that filled its registers.
//!
//! Most values are plain copies of a load, and take its offsets. In any other value, each byte is
//! looked for by its tag among the loads that were made nearest to its register's origin. If two of
//! those have the tag at different offsets, the byte gets only a hint.

use super::RegisterSet;
use super::loads::{Load, Loads, MAX_LOADS_SEARCHED, WIDEST};
use crate::cpu::Cpu;
use crate::offset::Offset;
use crate::tag::{self, CODE_COUNT};

/// A vector register is filled by at most this many loads, of at least `PIECE_BYTES` each.
const MAX_PIECES: usize = 4;
const PIECE_BYTES: usize = 8;
/// A value without an origin is traced to the loads of this much guest time, which is 16
/// instructions.
const JUST_NOW_NS: u64 = 64;

/// An offset that a load offers for each byte of a value.
type Offsets = [Offset; WIDEST];

impl Loads {
    /// Returns the offset of each byte of a value with these `tags`, which was computed from
    /// `registers` at the time `ns`.
    pub fn offsets(&self, cpu: &Cpu, registers: RegisterSet, tags: &[u8], ns: u64) -> Offsets {
        let pieces = match tags.len() >= PIECE_BYTES {
            true => MAX_PIECES,
            false => 1,
        };
        let own = || {
            let tainted = Self::tainted(cpu, registers);
            tainted.flat_map(|register| self.loads_into(cpu, register).take(pieces))
        };
        let mut offsets = match own().next() {
            Some(origin) => {
                (self.as_copy(own(), tags)).unwrap_or_else(|| self.around(origin.number, tags))
            }
            // While sampling, the general registers have no origins.
            None => {
                let latest = (1..=self.count()).rev().map_while(|it| self.numbered(it));
                let just_now = latest.take_while(|it| ns.saturating_sub(it.act.ns) <= JUST_NOW_NS);
                (self.as_copy(just_now.take(MAX_LOADS_SEARCHED as usize), tags))
                    .unwrap_or_else(|| self.around(self.count(), tags).map(Offset::doubted))
            }
        };
        for (offset, &tag) in offsets.iter_mut().zip(tags) {
            *offset = offset.for_tag(tag);
        }
        offsets
    }

    /// Looks for the whole value in `loads`, of which the likeliest comes first.
    fn as_copy<'a>(&self, loads: impl Iterator<Item = &'a Load>, tags: &[u8]) -> Option<Offsets> {
        let mut found: Option<Offsets> = None;
        let step = if tags.len() >= PIECE_BYTES {
            PIECE_BYTES
        } else {
            1
        };
        for load in loads {
            let starts = (0..=WIDEST - tags.len()).step_by(step);
            for start in starts.filter(|&start| load.tags[start..].starts_with(tags)) {
                let is_first = found.is_none();
                let all = found.get_or_insert_default();
                for (at, known) in all[..tags.len()].iter_mut().enumerate() {
                    offer(known, is_first, self.offset_in(load, start + at));
                }
            }
        }
        found
    }

    /// Looks for each byte in the loads around the one with this `number`. Bytes that are put
    /// together are mostly neighbours in the secret, so the search widens until each byte has been
    /// found close to that load's own offsets.
    fn around(&self, number: u64, tags: &[u8]) -> Offsets {
        let is_close = |offered: Offset| {
            let own = self.numbered(number).into_iter().flat_map(|it| it.offsets);
            let mut distances = own.filter_map(|it| Some(it.likely()?.abs_diff(offered.likely()?)));
            distances.any(|distance| distance < CODE_COUNT / 2)
        };
        let mut offsets = Offsets::default();
        let (mut is_found, mut is_settled) = ([false; WIDEST], [true; WIDEST]);
        for (is_settled, &tag) in is_settled.iter_mut().zip(tags) {
            *is_settled = tag == 0;
        }
        for distance in 0..=MAX_LOADS_SEARCHED {
            let before = number.checked_sub(distance).filter(|_| distance > 0);
            let numbers = [number + distance].into_iter().chain(before);
            for load in numbers.flat_map(|it| self.numbered(it)) {
                for (at, &tag) in tags.iter().enumerate().filter(|(_, tag)| **tag != 0) {
                    // Any byte that went into a mixed one serves as its hint.
                    let is_mixed = !tag::is_single(tag);
                    if is_mixed && is_settled[at] {
                        continue;
                    }
                    let fits = |&it: &usize| load.tags[it] != 0 && load.tags[it] & !tag == 0;
                    for source in (0..WIDEST).filter(fits) {
                        let offered = self.offset_in(load, source);
                        let is_first = !std::mem::replace(&mut is_found[at], true);
                        offer(&mut offsets[at], is_first, offered);
                        if !is_settled[at] && (is_mixed || is_close(offered)) {
                            is_settled[at] = true;
                            if offsets[at] != offered {
                                offsets[at] = offered.doubted();
                            }
                        }
                    }
                }
            }
            if !is_settled.contains(&false) {
                break;
            }
        }
        offsets
    }
}

/// The first offer for a byte stands, but is only a hint if a later one disagrees.
fn offer(known: &mut Offset, is_first: bool, offered: Offset) {
    if is_first {
        *known = offered;
    } else if *known != offered {
        *known = known.doubted();
    }
}

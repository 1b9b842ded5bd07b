//! Tells which places the kernel has abandoned, after it has moved a page's contents elsewhere.
//!
//! A program can wipe only the place at which its page is now. So it must not be blamed for what
//! stays behind when the kernel migrates the page, or swaps it out and in.
//!
//! Swap makes this less simple than "the source of a move is abandoned". A page that has been
//! written to swap may be mapped again, and a slot that has been read may stay in use. So all the
//! places with the same contents form a group, until the program changes the contents in one of
//! them. The others are then out of date, and nothing will use them again.

use linger_taint_engine::flows::Location;
use rustc_hash::{FxHashMap, FxHashSet};

/// The kernel takes less than this to fill a page.
const FILL_NS: u64 = 50_000;

struct Member {
    group: u64,
    /// Until this time, writes to the page belong to the move that is filling it.
    filled_ns: u64,
}

/// Each `Location` here is the start of a page.
#[derive(Default)]
pub(crate) struct Moves {
    members: FxHashMap<Location, Member>,
    groups: FxHashMap<u64, FxHashSet<Location>>,
    next_group: u64,
    /// What a page held up to this time has been abandoned.
    abandoned_ns: FxHashMap<Location, u64>,
}

impl Moves {
    /// The kernel is copying `from` to `to`, and means to free `from`.
    pub fn moved(&mut self, from: Location, to: Location, ns: u64) {
        self.abandoned_ns.insert(from, ns);
        self.copied_back(from, to, ns);
    }

    /// The kernel is copying `from` to `to`, and may go on using either.
    pub fn copied_back(&mut self, from: Location, to: Location, ns: u64) {
        let group = match self.members.get(&from) {
            Some(member) => member.group,
            None => {
                self.next_group += 1;
                self.join(from, self.next_group, 0);
                self.next_group
            }
        };
        self.join(to, group, ns + FILL_NS);
    }

    /// A process is changing the secret's bytes in this page, so this is the place that it uses.
    pub fn written_by_process(&mut self, page: Location, ns: u64) {
        let Some(member) = self.members.get(&page) else {
            return;
        };
        for other in self.groups.remove(&member.group).unwrap_or_default() {
            self.members.remove(&other);
            self.abandoned_ns.insert(other, ns);
        }
        self.abandoned_ns.remove(&page);
    }

    /// The kernel or a device is writing to this page, which may have a new use.
    pub fn written_otherwise(&mut self, page: Location, ns: u64) {
        if self.members.get(&page).is_some_and(|it| ns > it.filled_ns) {
            self.leave(page);
        }
    }

    /// Tells whether the bytes that were written to this page at `written_ns` are abandoned.
    pub fn is_abandoned(&self, page: Location, written_ns: u64) -> bool {
        (self.abandoned_ns.get(&page)).is_some_and(|&ns| written_ns <= ns)
    }

    fn join(&mut self, page: Location, group: u64, filled_ns: u64) {
        if self.members.get(&page).is_none_or(|it| it.group != group) {
            self.leave(page);
            self.groups.entry(group).or_default().insert(page);
        }
        self.members.insert(page, Member { group, filled_ns });
    }

    fn leave(&mut self, page: Location) {
        if let Some(Member { group, .. }) = self.members.remove(&page)
            && let Some(pages) = self.groups.get_mut(&group)
        {
            pages.remove(&page);
            if pages.is_empty() {
                self.groups.remove(&group);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spaces::{DiskId, Space};

    const MS: u64 = 1_000_000;

    fn places() -> [Location; 3] {
        let slot = Space::Disk(DiskId::Swap).at(0x1000);
        [Space::Ram.at(0x1000), slot, Space::Ram.at(0x2000)]
    }

    /// The page is written at time 0, swapped out after 1 ms, and read back after 2 ms.
    fn swapped_out_and_in() -> Moves {
        let (mut moves, [first, slot, second]) = (Moves::default(), places());
        moves.moved(first, slot, MS);
        moves.copied_back(slot, second, 2 * MS);
        moves
    }

    fn abandoned(moves: &Moves) -> [bool; 3] {
        std::array::from_fn(|at| moves.is_abandoned(places()[at], at as u64 * MS))
    }

    #[test]
    fn a_slot_is_abandoned_only_once_the_page_that_was_read_from_it_changes() {
        let mut moves = swapped_out_and_in();
        assert_eq!(abandoned(&moves), [true, false, false]);
        moves.written_by_process(places()[2], 3 * MS);
        assert_eq!(abandoned(&moves), [true, true, false]);
    }

    #[test]
    fn a_page_that_is_used_again_after_it_was_written_to_swap_outdates_its_slot() {
        let (mut moves, [first, slot, _]) = (Moves::default(), places());
        moves.moved(first, slot, MS);
        moves.written_by_process(first, 2 * MS);
        assert_eq!(abandoned(&moves), [false, true, false]);
    }

    #[test]
    fn the_next_user_of_a_page_outdates_nothing() {
        let mut moves = swapped_out_and_in();
        moves.written_otherwise(places()[0], 3 * MS);
        moves.written_by_process(places()[0], 4 * MS);
        assert_eq!(abandoned(&moves), [true, false, false]);
        assert!(!moves.is_abandoned(places()[0], 4 * MS));
    }

    #[test]
    fn the_clean_bytes_of_a_move_do_not_end_it() {
        let mut moves = swapped_out_and_in();
        moves.written_otherwise(places()[2], 2 * MS + 10);
        moves.written_by_process(places()[2], 3 * MS);
        assert_eq!(abandoned(&moves), [true, true, false]);
    }
}

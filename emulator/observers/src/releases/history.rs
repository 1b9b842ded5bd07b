//! Remembers what has been given back, so that nothing counts twice.
//!
//! A block that `free` has released stays in the heap, and is later given back again: with the next
//! block at that address, with the top of the heap, and as a page. Only the first call is to blame.

use std::ops::Range;

use linger_introspection::{ContextId, PhysAddr};
use linger_records::FlowId;
use rustc_hash::FxHashMap;

/// Says that all which was written to a range, up to some time, has been given back.
pub struct Mark {
    /// Physical addresses within one page.
    pub range: Range<u64>,
    pub ns: u64,
    /// If the page was shared, only this process has given it back. The others still can.
    pub only_by: Option<u32>,
}

impl Mark {
    /// Whether the mark holds for a later release by `pid`, or by the kernel if that is `None`.
    fn holds_for(&self, pid: Option<u32>) -> bool {
        self.only_by.is_none() || self.only_by == pid
    }
}

/// A page with more marks forgets its oldest. That can count a release twice, but never hides one.
const MAX_MARKS_PER_PAGE: usize = 256;

#[derive(Default)]
pub struct History {
    marks: FxHashMap<PhysAddr, Vec<Mark>>,
    freed_by: FxHashMap<FlowId, ContextId>,
}

impl History {
    pub fn freed_by(&self, flow: FlowId) -> Option<ContextId> {
        self.freed_by.get(&flow).copied()
    }

    pub fn blame(&mut self, flow: FlowId, call: ContextId) {
        self.freed_by.entry(flow).or_insert(call);
    }

    pub fn add(&mut self, mark: Mark) {
        let marks = (self.marks.entry(PhysAddr(mark.range.start).page())).or_default();
        marks.retain(|old| {
            let is_inside = mark.range.start <= old.range.start && old.range.end <= mark.range.end;
            !(is_inside && old.ns <= mark.ns && mark.holds_for(old.only_by))
        });
        if marks.len() == MAX_MARKS_PER_PAGE {
            marks.remove(0);
        }
        marks.push(mark);
    }

    /// Gives the parts of `range` that have been given back since they were written.
    pub fn given_back(
        &self,
        range: Range<u64>,
        written_ns: u64,
        pid: Option<u32>,
    ) -> impl Iterator<Item = Range<u64>> {
        let marks = self.marks.get(&PhysAddr(range.start).page());
        (marks.into_iter().flatten())
            .filter(move |mark| mark.ns >= written_ns && mark.holds_for(pid))
            .map(move |mark| mark.range.start.max(range.start)..mark.range.end.min(range.end))
            .filter(|common| !common.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn history(marks: &[(Range<u64>, u64, Option<u32>)]) -> History {
        let mut history = History::default();
        for (range, ns, only_by) in marks.iter().cloned() {
            history.add(Mark { range, ns, only_by });
        }
        history
    }

    fn given_back(history: &History, written_ns: u64, pid: Option<u32>) -> Vec<(u64, u64)> {
        let ranges = history.given_back(16..48, written_ns, pid);
        ranges.map(|it| (it.start, it.end)).collect()
    }

    #[test]
    fn bytes_that_are_written_after_a_release_can_be_released_again() {
        let history = history(&[(0..32, 100, None), (40..64, 200, None)]);
        assert_eq!(given_back(&history, 50, None), [(16, 32), (40, 48)]);
        assert_eq!(given_back(&history, 150, Some(7)), [(40, 48)]);
        assert_eq!(given_back(&history, 250, None), []);
    }

    #[test]
    fn a_shared_page_is_given_back_by_each_process_and_then_by_the_kernel() {
        let history = history(&[(0..64, 100, Some(7)), (0..64, 110, Some(8))]);
        assert_eq!(given_back(&history, 50, Some(7)), [(16, 48)]);
        assert_eq!(given_back(&history, 50, Some(9)), []);
        assert_eq!(given_back(&history, 50, None), []);
    }

    #[test]
    fn a_page_keeps_a_bounded_number_of_marks() {
        let again = history(&Vec::from_iter((0..1000).map(|ns| (0..64, ns, None))));
        assert_eq!(again.marks[&PhysAddr(0)].len(), 1);
        let apart = history(&Vec::from_iter((0..1000).map(|at| (at..at + 1, 0, None))));
        assert_eq!(apart.marks[&PhysAddr(0)].len(), MAX_MARKS_PER_PAGE);
    }
}

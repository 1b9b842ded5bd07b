//! Remembers the pages into which each process has put taint.
//!
//! A page that a process has given back is not in its address space, so this is the only way to
//! find it without a scan of the whole machine.

use linger_records::FlowId;
use linger_taint_engine::flows::Location;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::journal::Journal;

#[derive(Default)]
pub struct WrittenPages {
    by_process: FxHashMap<u32, FxHashSet<Location>>,
    /// The first flow that has not been looked at.
    next: FlowId,
}

impl WrittenPages {
    /// Gives the start of each page, in RAM or in swap, in no order. Returns `None` once the log is
    /// full, since its later flows are not tied to a page.
    pub fn of(&mut self, pid: u32, journal: &Journal) -> Option<Vec<Location>> {
        (journal.writes_past_budget() == 0).then_some(())?;
        let end = journal.log.entries().len() as FlowId;
        for flow in std::mem::replace(&mut self.next, end)..end {
            if let Some(pid) = journal.process_of(flow) {
                let page = journal.entry(flow).start.page();
                self.by_process.entry(pid).or_default().insert(page);
            }
        }
        let pages = self.by_process.get(&pid).into_iter().flatten();
        Some(pages.copied().collect())
    }
}

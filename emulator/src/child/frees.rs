//! Notes the call by which a program gives back memory that holds taint.

use linger_introspection::Observer;
use linger_taint_engine::tag;

use super::journal::Release;
use super::qemu::{PAGE, Span};
use super::session::Session;

/// Of one range. Past it, a copy only lacks the name of the call.
const MAX_BYTES: u64 = 256 << 20;

/// The start and size of each part of a virtual range that lies within one page.
pub fn by_page(start: u64, size: u64) -> impl Iterator<Item = (u64, usize)> {
    let end = start.saturating_add(size);
    let page_end = |address: u64| (address | (PAGE as u64 - 1)).saturating_add(1);
    let starts = std::iter::successors(Some(start), move |&at| Some(page_end(at)));
    (starts.take_while(move |&at| at < end))
        .map(move |at| (at, (page_end(at).min(end) - at) as usize))
}

impl Session {
    /// The parts of a virtual range, each within a page. One that is not in RAM is `None`.
    pub fn pages_of(
        &self,
        observer: &Observer,
        start: u64,
        size: u64,
    ) -> impl Iterator<Item = (u64, Option<Span>)> {
        by_page(start, size).map(move |(at, size)| {
            let physical = observer.translate(at);
            (at, physical.and_then(|it| self.board.ram_at(it.0, size)))
        })
    }

    /// `None` if the range holds no taint.
    pub fn release(
        &self,
        observer: &Observer,
        start: u64,
        size: u64,
        site: usize,
    ) -> Option<Release> {
        let pages = self.pages_of(observer, start, size.min(MAX_BYTES));
        let tainted = pages
            .filter_map(|it| it.1)
            .filter(|ram| tag::union(ram.tags()) != 0);
        let mut flows = Vec::new();
        for ram in tainted {
            let journal = self.journal.borrow();
            flows.extend(journal.latest_first(self.board.locate(&ram)?, ram.tags()));
        }
        (!flows.is_empty()).then(|| {
            let position = self.qemu.position_at(site);
            self.at(position, |moment| {
                self.journal.borrow_mut().release(moment, flows)
            })
        })
    }

    /// For `free` and `realloc`, by the size that glibc keeps before a block.
    pub fn release_block(&self, observer: &Observer, block: u64, site: usize) -> Option<Release> {
        const FLAGS: u64 = 7;
        const IS_MMAPPED: u64 = 2;
        let header = observer.word(block.checked_sub(8)?)?;
        let overhead = if header & IS_MMAPPED != 0 { 16 } else { 8 };
        self.release(
            observer,
            block,
            (header & !FLAGS).checked_sub(overhead)?,
            site,
        )
    }
}

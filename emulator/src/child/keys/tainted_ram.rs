//! Searches the tainted pages of RAM for a value.

use linger_introspection::PhysAddr;
use linger_journal::{Journal, Space};
use linger_taint_engine::tag;
use memchr::memmem::Finder;

use crate::child::machine::{PAGE, Ram};
use crate::keys::orders::{Place, Role};

/// A copy that a page's edge cuts is found by its longer part, if that has this many bytes.
const LEAST_PART_BYTES: usize = 8;
/// A loop may make any number of copies. The oldest are the ones that the others come from.
const MAX_PLACES: usize = 16;

pub struct TaintedRam<'a> {
    ram: &'a Ram,
    journal: &'a Journal,
    now_ns: u64,
    /// The addresses of the pages, in order.
    pages: Vec<u64>,
}

impl<'a> TaintedRam<'a> {
    pub fn new(ram: &'a Ram, journal: &'a Journal, now_ns: u64) -> Self {
        let pages = journal
            .tainted_pages()
            .filter(|&it| Space::of(it) == Space::Ram);
        let mut pages = Vec::from_iter(pages.map(|it| it.address));
        pages.sort_unstable();
        Self {
            ram,
            journal,
            now_ns,
            pages,
        }
    }

    pub fn size(&self) -> u64 {
        (self.pages.len() * PAGE) as u64
    }

    /// Gives the address, the bytes and the tags of each page.
    pub fn pages(&self) -> impl Iterator<Item = (u64, &'a [u8], &'a [u8])> {
        self.pages.iter().filter_map(|&address| {
            let span = self.ram.span_at(PhysAddr(address), PAGE)?;
            Some((address, self.ram.bytes(span), self.ram.tags(span)))
        })
    }

    pub fn tags(&self, place: &Place) -> &'a [u8] {
        let span = self.ram.span_at(PhysAddr(place.address), place.bytes.len());
        self.ram.tags(span.expect("it was found in RAM"))
    }

    /// Gives the tainted copies of `value`, the oldest first.
    pub fn copies(&self, value: &[u8]) -> Vec<Place> {
        let (finder, mut places) = (Finder::new(value), Vec::new());
        let parts = || (LEAST_PART_BYTES..value.len()).rev();
        for (address, bytes, tags) in self.pages() {
            let whole = finder.find_iter(bytes).map(|at| (at, 0..value.len()));
            let start = parts()
                .find(|&size| bytes[PAGE - size] == value[0] && bytes.ends_with(&value[..size]));
            let rest = |size: usize| value.len() - size..value.len();
            let end = parts().find(|&size| {
                bytes[0] == value[value.len() - size] && bytes.starts_with(&value[rest(size)])
            });
            let cut = [
                start.map(|size| (PAGE - size, 0..size)),
                end.map(|size| (0, rest(size))),
            ];
            for (at, part) in whole.chain(cut.into_iter().flatten()) {
                let (address, tags) = (address + at as u64, &tags[at..at + part.len()]);
                if tag::union(tags) == 0 {
                    continue;
                }
                let writers = self.journal.latest_first(Space::Ram.at(address), tags);
                places.push(Place {
                    address,
                    role: Role::Copy(part.start),
                    bytes: value[part].to_vec(),
                    written_ns: writers.first().map(|&it| self.journal.last_written_ns(it)),
                    seen_ns: self.now_ns,
                });
            }
            places.sort_by_key(|it| it.written_ns);
            places.truncate(MAX_PLACES);
        }
        places
    }
}

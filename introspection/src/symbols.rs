//! A symbol table of the kernel, a module or a program.

use std::ops::Range;
use std::sync::OnceLock;

/// No function or variable is this large. A wider gap between symbols is the end of a section.
const LONGEST_GAP: u64 = 1 << 30;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Symbol<'a> {
    pub name: &'a str,
    pub extent: Range<u64>,
}

struct Entry {
    extent: Range<u64>,
    name: Range<usize>,
}

#[derive(Default)]
pub(crate) struct SymbolsBuilder {
    names: String,
    entries: Vec<(u64, Option<u64>, Range<usize>)>,
}

impl SymbolsBuilder {
    /// Adds a symbol. One without a `size` extends to the next symbol. If several symbols share an
    /// address, the first one added gives that address its name.
    pub fn add(&mut self, name: &str, address: u64, size: Option<u64>) {
        let start = self.names.len();
        self.names.push_str(name);
        self.entries.push((address, size, start..self.names.len()));
    }

    pub fn finish(mut self) -> Symbols {
        self.entries.sort_by_key(|entry| entry.0);
        let mut entries: Vec<Entry> = Vec::with_capacity(self.entries.len());
        let mut gap = 0;
        for (address, size, name) in self.entries.into_iter().rev() {
            if let Some(next) = entries.last().filter(|next| next.extent.start > address) {
                gap = next.extent.start - address;
            }
            let size = size.unwrap_or(if gap < LONGEST_GAP { gap } else { 0 });
            let extent = address..address.saturating_add(size);
            entries.push(Entry { extent, name });
        }
        entries.reverse();
        let names = self.names;
        Symbols {
            names,
            entries,
            digests: OnceLock::new(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Symbols {
    names: String,
    /// The symbols, sorted by address.
    entries: Vec<Entry>,
    /// A byte for each name, which is quicker to search for.
    digests: OnceLock<Vec<u8>>,
}

fn digest(name: &str) -> u8 {
    let last = name.bytes().next_back().unwrap_or_default();
    (name.len() as u8).wrapping_mul(37) ^ last
}

impl Symbols {
    pub fn iter(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.entries.iter().map(|entry| self.symbol(entry))
    }

    /// Finds a symbol by a linear search. Few names are ever looked up, so an index would cost
    /// more.
    pub fn named(&self, name: &str) -> Option<Range<u64>> {
        let digests =
            (self.digests).get_or_init(|| self.iter().map(|it| digest(it.name)).collect());
        let mut candidates = memchr::memchr_iter(digest(name), digests).map(|at| &self.entries[at]);
        let found = candidates.find(|it| self.names[it.name.clone()] == *name);
        found.map(|entry| entry.extent.clone())
    }

    /// The symbol whose extent holds `address`.
    pub fn at(&self, address: u64) -> Option<Symbol<'_>> {
        let before = &self.entries[..self.after(address)];
        let start = before.last()?.extent.start;
        before[before.partition_point(|entry| entry.extent.start < start)..]
            .iter()
            .find(|entry| entry.extent.contains(&address))
            .map(|entry| self.symbol(entry))
    }

    /// Where the first symbol above `address` starts.
    pub fn next_start(&self, address: u64) -> Option<u64> {
        Some(self.entries.get(self.after(address))?.extent.start)
    }

    fn after(&self, address: u64) -> usize {
        self.entries.partition_point(|e| e.extent.start <= address)
    }

    fn symbol(&self, entry: &Entry) -> Symbol<'_> {
        Symbol {
            name: &self.names[entry.name.clone()],
            extent: entry.extent.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_outside_every_extent_has_no_name() {
        let mut builder = SymbolsBuilder::default();
        builder.add("open_ended", 0x200, None);
        builder.add("sized", 0x100, Some(0x10));
        builder.add("alias", 0x200, None);
        builder.add("last", 0x300, None);
        builder.add("other_section", 1 << 40, None);
        let symbols = builder.finish();
        let name = |address| symbols.at(address).map(|symbol| symbol.name);
        assert_eq!(name(0x10f), Some("sized"));
        assert_eq!(name(0x110), None);
        assert_eq!(name(0x2ff), Some("open_ended"));
        assert_eq!(name(0x301), None);
        assert_eq!(symbols.named("alias"), Some(0x200..0x300));
    }
}

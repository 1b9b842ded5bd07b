//! The copies of a secret, in the order in which they were made.

use linger_records::FlowId;
use rustc_hash::FxHashMap;

use super::last_writers::{LastWriters, Location};
use crate::tag::{self, Meaning};

/// How many copies of unmixed and of mixed bytes an author makes before the rest are folded.
const ALLOWANCES: [u32; 2] = [1024, 4];
/// How many copies of each kind the log keeps, so that noise cannot crowd out what is readable.
const BUDGET: usize = 1 << 20;
/// Writes further apart than these are separate copies. The gap lets padded characters merge.
const MERGE_NS: u64 = 20_000;
const MERGE_GAP_BYTES: u64 = 7;

/// A device, or an instruction with its task and call stack. The caller numbers them densely.
pub type Author = u32;

/// Who does something, and when.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Act {
    pub author: Author,
    pub ns: u64,
}

/// One copy. `T` is what the caller notes of the page that it went to.
#[derive(Clone, Debug)]
pub struct Entry<T> {
    pub parent: Option<FlowId>,
    pub author: Author,
    pub start: Location,
    pub length: u64,
    /// One bit for each position that a tag names.
    pub positions: u128,
    pub is_mixed: bool,
    pub written_ns: u64,
    pub last_written_ns: u64,
    pub overwritten_ns: Option<u64>,
    pub is_folded: bool,
    /// `None` past the budget, when one entry stands for all that its author writes anywhere.
    pub note: Option<T>,
    living_bytes: usize,
}

impl<T> Entry<T> {
    fn is_continued_by(&self, next: &Self) -> bool {
        let gap = |a: &Self, b: &Self| b.start.address.wrapping_sub(a.start.address + a.length);
        (self.parent, self.is_mixed) == (next.parent, next.is_mixed)
            && self.start.page() == next.start.page()
            && self.living_bytes > 0
            && next.written_ns.saturating_sub(self.last_written_ns) <= MERGE_NS
            && gap(self, next).min(gap(next, self)) <= MERGE_GAP_BYTES
    }

    fn absorb(&mut self, next: &Self) {
        if self.start.page() == next.start.page() {
            let end = (self.start.address + self.length).max(next.start.address + next.length);
            self.start.address = self.start.address.min(next.start.address);
            self.length = end - self.start.address;
        }
        self.positions |= next.positions;
        self.last_written_ns = next.written_ns;
        self.living_bytes += next.living_bytes;
        self.overwritten_ns = None;
    }
}

#[derive(Clone, Copy, Default)]
struct Account {
    latest: Option<FlowId>,
    /// Indexed by whether they are mixed.
    copies: [u32; 2],
}

/// An author, whether the bytes are mixed, and the page with the caller's name for it.
type Fold = (Author, bool, Option<(Location, u64)>);

pub struct Log<T> {
    entries: Vec<Entry<T>>,
    last_writers: LastWriters,
    accounts: Vec<Account>,
    folds: FxHashMap<Fold, FlowId>,
    room: [usize; 2],
    writes_past_budget: u64,
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self::with_budget(BUDGET)
    }
}

impl<T> Log<T> {
    pub fn with_budget(copies: usize) -> Self {
        Self {
            entries: Vec::new(),
            last_writers: LastWriters::default(),
            accounts: Vec::new(),
            folds: FxHashMap::default(),
            room: [copies; 2],
            writes_past_budget: 0,
        }
    }

    /// By [`FlowId`].
    pub fn entries(&self) -> &[Entry<T>] {
        &self.entries
    }

    pub fn writes_past_budget(&self) -> u64 {
        self.writes_past_budget
    }

    pub fn last_writers(&self, start: Location, flows: &mut [Option<FlowId>]) {
        self.last_writers.read(start, flows);
    }

    /// Clean bytes replace whatever was there.
    pub fn erase(&mut self, start: Location, size: usize, ns: u64) {
        for part in start.by_page(size) {
            self.replace(start.plus(part.start), part.len(), None, ns);
        }
    }

    /// `alias` tells apart the uses that one page has had, as a virtual address does. `note` is
    /// called only for a new entry.
    pub fn write(
        &mut self,
        act: Act,
        (start, alias): (Location, u64),
        tags: &[u8],
        parents: &[Option<FlowId>],
        mut note: impl FnMut() -> T,
    ) {
        let kind = |at: usize| (tags[at] != 0).then(|| (parents[at], !tag::is_single(tags[at])));
        for page in start.by_page(tags.len()) {
            let mut at = page.start;
            while at < page.end {
                let end = (at + 1..page.end).find(|&next| kind(next) != kind(at));
                let (here, tags) = (start.plus(at), &tags[at..end.unwrap_or(page.end)]);
                let flow = kind(at).map(|(parent, is_mixed)| {
                    let entry = Entry {
                        parent,
                        author: act.author,
                        start: here,
                        length: tags.len() as u64,
                        positions: if is_mixed { 0 } else { positions(tags) },
                        is_mixed,
                        written_ns: act.ns,
                        last_written_ns: act.ns,
                        overwritten_ns: None,
                        is_folded: false,
                        note: None,
                        living_bytes: tags.len(),
                    };
                    self.enter(entry, alias, &mut note)
                });
                self.replace(here, tags.len(), flow, act.ns);
                at += tags.len();
            }
        }
    }

    /// Gives the entry that stands for `new`, which may be an earlier one.
    fn enter(&mut self, mut new: Entry<T>, alias: u64, note: impl FnOnce() -> T) -> FlowId {
        let (author, kind) = (new.author as usize, usize::from(new.is_mixed));
        if self.accounts.len() <= author {
            self.accounts.resize(author + 1, Account::default());
        }
        let account = &mut self.accounts[author];
        let next = self.entries.len() as FlowId;
        let entry = |id: FlowId| &self.entries[id as usize];
        // A register that each interrupt saves and restores is one copy, not a chain of them.
        let saved_again = new.parent.filter(|&id| {
            let old = entry(id);
            (
                old.author,
                old.start,
                old.length,
                old.positions,
                old.is_mixed,
            ) == (
                new.author,
                new.start,
                new.length,
                new.positions,
                new.is_mixed,
            ) && old.living_bytes > 0
        });
        let continued = || account.latest.filter(|&id| entry(id).is_continued_by(&new));

        let has_room = self.room[kind] > 0;
        let id = saved_again.or_else(continued).unwrap_or_else(|| {
            if has_room && account.copies[kind] < ALLOWANCES[kind] {
                account.copies[kind] += 1;
                return next;
            }
            new.is_folded = true;
            self.writes_past_budget += u64::from(!has_room);
            let page = has_room.then(|| (new.start.page(), alias));
            let fold = (new.author, new.is_mixed, page);
            *self.folds.entry(fold).or_insert(next)
        });
        account.latest = Some(id);
        if id == next {
            new.note = has_room.then(note);
            self.room[kind] -= usize::from(has_room);
            self.entries.push(new);
        } else {
            self.entries[id as usize].absorb(&new);
        }
        id
    }

    fn replace(&mut self, start: Location, size: usize, flow: Option<FlowId>, ns: u64) {
        self.last_writers.replace(start, size, flow, |old, count| {
            let old = &mut self.entries[old as usize];
            old.living_bytes -= count;
            if old.living_bytes == 0 {
                old.overwritten_ns = Some(ns.max(old.last_written_ns));
            }
        });
    }
}

fn positions(tags: &[u8]) -> u128 {
    tags.iter().fold(0, |all, &tag| match tag::meaning(tag) {
        Meaning::Position(position) => all | 1 << position,
        _ => all,
    })
}

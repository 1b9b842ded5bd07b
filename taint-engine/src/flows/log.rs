//! The copies of a secret, in the order in which they were made.

use linger_records::FlowId;
use rustc_hash::FxHashMap;

use super::last_writers::{LastWriters, Location};
use crate::PAGE;
use crate::tag::{self, Meaning};

/// How many copies of unmixed and of mixed bytes an author makes before the rest are folded.
const ALLOWANCES: [u32; 2] = [1024, 4];
/// How many copies of each kind the log keeps, so that noise cannot crowd out what is readable.
const BUDGET: usize = 1 << 20;
/// How many writes make an author busy enough for one of them to stand for a page.
const WRITES_BEFORE_SAMPLING: u32 = 64;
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
    fn new(act: Act, start: Location, tags: &[u8], parent: Option<FlowId>) -> Self {
        let is_mixed = !tags.iter().any(|&tag| tag::is_single(tag));
        Self {
            parent,
            author: act.author,
            start,
            length: tags.len() as u64,
            positions: if is_mixed { 0 } else { positions(tags) },
            is_mixed,
            written_ns: act.ns,
            last_written_ns: act.ns,
            overwritten_ns: None,
            is_folded: false,
            note: None,
            living_bytes: tags.len(),
        }
    }

    fn could_have_written(&self, tag: u8) -> bool {
        match tag {
            0 => false,
            _ if tag::is_single(tag) => self.positions & positions(&[tag]) != 0,
            _ => self.is_mixed,
        }
    }

    fn lose(&mut self, bytes: usize, ns: u64) {
        self.living_bytes -= bytes;
        if self.living_bytes == 0 {
            self.overwritten_ns = Some(ns.max(self.last_written_ns));
        }
    }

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
    writes: u32,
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

    pub fn last_writers(&self, start: Location, tags: &[u8], flows: &mut [Option<FlowId>]) {
        self.last_writers.read(start, tags, flows);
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
                let flow = kind(at).map(|(parent, _)| {
                    self.enter(Entry::new(act, here, tags, parent), alias, &mut note)
                });
                self.replace(here, tags.len(), flow, act.ns);
                at += tags.len();
            }
        }
    }

    /// Gives the entry that stands for `new`, which may be an earlier one.
    fn enter(&mut self, mut new: Entry<T>, alias: u64, note: impl FnOnce() -> T) -> FlowId {
        let kind = usize::from(new.is_mixed);
        let account = *self.account(new.author);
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

        let known = saved_again.or_else(continued);
        let is_allowed = self.room[kind] > 0 && account.copies[kind] < ALLOWANCES[kind];
        let (author, is_new) = (new.author, known.is_none() && is_allowed);
        let id = known.unwrap_or_else(|| match is_allowed {
            true => self.entries.len() as FlowId,
            false => self.fold(&mut new, alias),
        });
        self.keep(id, new, note);
        let account = self.account(author);
        account.copies[kind] += u32::from(is_new);
        account.writes = account.writes.saturating_add(1);
        account.latest = Some(id);
        id
    }

    fn account(&mut self, author: Author) -> &mut Account {
        if self.accounts.len() <= author as usize {
            self.accounts
                .resize(author as usize + 1, Account::default());
        }
        &mut self.accounts[author as usize]
    }

    /// The entry for all that the author writes to this page, which may be the next one.
    fn fold(&mut self, new: &mut Entry<T>, alias: u64) -> FlowId {
        let has_room = self.room[usize::from(new.is_mixed)] > 0;
        new.is_folded = true;
        self.writes_past_budget += u64::from(!has_room);
        let page = has_room.then(|| (new.start.page(), alias));
        let fold = self.folds.entry((new.author, new.is_mixed, page));
        *fold.or_insert(self.entries.len() as FlowId)
    }

    fn keep(&mut self, id: FlowId, mut new: Entry<T>, note: impl FnOnce() -> T) {
        if let Some(entry) = self.entries.get_mut(id as usize) {
            return entry.absorb(&new);
        }
        let room = &mut self.room[usize::from(new.is_mixed)];
        new.note = (*room > 0).then(note);
        *room = room.saturating_sub(1);
        self.entries.push(new);
    }

    fn replace(&mut self, start: Location, size: usize, flow: Option<FlowId>, ns: u64) {
        let lost = |old: FlowId, count| self.entries[old as usize].lose(count, ns);
        self.last_writers.replace(start, size, flow, lost);
    }
}

/// While stores go unlogged, one that is logged stands for the rest on its page.
impl<T: PartialEq> Log<T> {
    pub fn is_busy(&mut self, author: Author) -> bool {
        self.account(author).writes >= WRITES_BEFORE_SAMPLING
    }

    /// Like [`Log::write`], for tags that are not all clean, within one page.
    pub fn sample(
        &mut self,
        act: Act,
        (start, alias): (Location, u64),
        tags: &[u8],
        parent: Option<FlowId>,
        note: impl FnOnce() -> T,
    ) {
        self.replace(start, tags.len(), None, act.ns);
        let mut new = Entry::new(act, start.page(), tags, parent);
        (new.length, new.living_bytes) = (PAGE as u64, 1);
        let id = self.fold(&mut new, alias);
        self.keep(id, new, note);
        self.set_sample(start.page(), Some(id), act.ns);
    }

    /// Catches up with the unlogged stores that have left `page` with these `tags`.
    /// `was_written` is false if they were all clean.
    pub fn settle(&mut self, page: Location, tags: &[u8], was_written: bool, ns: u64) {
        let sample = self.last_writers.sample(page).filter(|_| was_written);
        for (run, flow) in self.last_writers.runs(page) {
            let entry = &self.entries[flow as usize];
            // A copy that was made with care keeps its bytes, unless the page has changed hands.
            let yields = sample.is_some_and(|id| {
                entry.is_folded && entry.is_mixed || self.entries[id as usize].note != entry.note
            });
            let stands = |tag: u8| !yields && entry.could_have_written(tag);
            let (mut gone, mut at) = (Vec::new(), run.start);
            for same in tags[run].chunk_by(|a, b| a == b) {
                if !stands(same[0]) {
                    gone.push((at, same.len()));
                }
                at += same.len();
            }
            for (at, size) in gone {
                self.replace(page.plus(at), size, None, ns);
            }
        }
        self.end_sample_if_clean(page, tags, ns);
    }

    /// To be called after bytes of `page` have been erased, with all its `tags`.
    pub fn end_sample_if_clean(&mut self, page: Location, tags: &[u8], ns: u64) {
        let is_clean = || tags.rchunks(64).all(|tags| tag::union(tags) == 0);
        if self.last_writers.sample(page).is_some() && is_clean() {
            self.set_sample(page, None, ns);
        }
    }

    fn set_sample(&mut self, page: Location, flow: Option<FlowId>, ns: u64) {
        if let Some(old) = self.last_writers.set_sample(page, flow) {
            self.entries[old as usize].lose(1, ns);
        }
    }
}

fn positions(tags: &[u8]) -> u128 {
    tags.iter().fold(0, |all, &tag| match tag::meaning(tag) {
        Meaning::Position(position) => all | 1 << position,
        _ => all,
    })
}

//! The list of flows, in the order in which they began.
//!
//! One flow for each store would be unreadable and would not fit in memory, so writes are combined
//! in three ways:
//!
//! 1. Neighbouring writes by one author from one parent, such as the iterations of a `memcpy`, are
//!    *merged* into one flow.
//! 2. Once an author has made many flows, its further writes are *folded* into one flow for each
//!    page.
//! 3. Once the log is full, an author's writes are folded into one flow wherever they go.
//!
//! The limits apply separately to bytes with a single position's tag and to mixed bytes, so that
//! the output of a hash cannot use up the space for readable copies. Arrays of two are indexed by
//! `is_mixed`.

use linger_records::FlowId;
use rustc_hash::FxHashMap;

use super::last_writers::{LastWriters, Location};
use crate::PAGE;
use crate::tag::{self, Meaning};

/// An author can make this many flows of unmixed and of mixed bytes before the rest are folded.
const ALLOWANCES: [u32; 2] = [1024, 4];
/// The log is full when it has this many flows of one kind.
const BUDGET: usize = 1 << 20;
/// An author's writes can be sampled only after this many have been logged in full.
const WRITES_BEFORE_SAMPLING: u32 = 64;
/// Writes that are further apart in time than this are not merged.
const MERGE_NS: u64 = 20_000;
/// Writes can be merged across a gap of this size, such as the untainted zeros in wide characters.
const MERGE_GAP_BYTES: u64 = 7;

/// Identifies what made an access: a device, or an instruction together with its task and call
/// stack. The caller assigns the numbers, counting up from zero.
pub type Author = u32;

/// The author and the guest time of an access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Act {
    pub author: Author,
    pub ns: u64,
}

/// One flow. `T` is what the caller records about the destination page, such as its owner.
#[derive(Clone, Debug)]
pub struct Entry<T> {
    pub parent: Option<FlowId>,
    pub author: Author,
    pub start: Location,
    pub length: u64,
    /// A bitmap of the secret's positions that the written tags name.
    pub positions: u128,
    pub is_mixed: bool,
    pub written_ns: u64,
    pub last_written_ns: u64,
    /// The time at which the last of the flow's bytes was overwritten.
    pub overwritten_ns: Option<u64>,
    /// True if the flow represents many separate writes by its author.
    pub is_folded: bool,
    /// This is `None` for a flow made after the log was full, which is not tied to one page.
    pub note: Option<T>,
    /// The number of bytes whose last writer is still this flow. A page's sample counts as one.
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

    /// Records that `bytes` of the flow's bytes were overwritten at `ns`.
    fn lose(&mut self, bytes: usize, ns: u64) {
        self.living_bytes -= bytes;
        if self.living_bytes == 0 {
            self.overwritten_ns = Some(ns.max(self.last_written_ns));
        }
    }

    /// Returns true if `next`, which has the same author, can be merged into this flow.
    fn is_continued_by(&self, next: &Self) -> bool {
        let gap = |a: &Self, b: &Self| b.start.address.wrapping_sub(a.start.address + a.length);
        (self.parent, self.is_mixed) == (next.parent, next.is_mixed)
            && self.start.page() == next.start.page()
            && self.living_bytes > 0
            && next.written_ns.saturating_sub(self.last_written_ns) <= MERGE_NS
            && gap(self, next).min(gap(next, self)) <= MERGE_GAP_BYTES
    }

    /// Extends this flow to include `next`.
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

/// What one author has written so far.
#[derive(Clone, Copy, Default)]
struct Account {
    latest: Option<FlowId>,
    /// The number of unfolded flows of each kind.
    copies: [u32; 2],
    writes: u32,
}

/// Identifies a folded flow by its author, whether its bytes are mixed, and its page with that
/// page's alias. The page is `None` once the log is full.
type Fold = (Author, bool, Option<(Location, u64)>);

pub struct Log<T> {
    entries: Vec<Entry<T>>,
    last_writers: LastWriters,
    accounts: Vec<Account>,
    folds: FxHashMap<Fold, FlowId>,
    /// How many more flows of each kind fit in the log.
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

    /// Returns all flows, indexed by [`FlowId`].
    pub fn entries(&self) -> &[Entry<T>] {
        &self.entries
    }

    pub fn writes_past_budget(&self) -> u64 {
        self.writes_past_budget
    }

    /// Fills `flows` with the last writer of each byte from `start` on. `tags` are those bytes'
    /// current tags.
    pub fn last_writers(&self, start: Location, tags: &[u8], flows: &mut [Option<FlowId>]) {
        self.last_writers.read(start, tags, flows);
    }

    /// Records that `size` bytes were overwritten with untainted data.
    pub fn erase(&mut self, start: Location, size: usize, ns: u64) {
        for part in start.by_page(size) {
            self.replace(start.plus(part.start), part.len(), None, ns);
        }
    }

    /// Records a write of bytes with these `tags`, each copied from its flow in `parents`.
    ///
    /// `alias` distinguishes different uses of one physical page; its virtual address serves well.
    /// `note` is called only if a new flow is created.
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

    /// Adds `new` to the log, or merges or folds it into an earlier flow. Returns the resulting
    /// flow.
    fn enter(&mut self, mut new: Entry<T>, alias: u64, note: impl FnOnce() -> T) -> FlowId {
        let kind = usize::from(new.is_mixed);
        let account = *self.account(new.author);
        let entry = |id: FlowId| &self.entries[id as usize];
        // Each interrupt saves a tainted register to the same place and restores it. That is logged
        // as one flow, instead of a chain that grows with every interrupt.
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

    /// Returns the folded flow that `new` belongs to. If that does not exist yet, the result is the
    /// next unused ID, and [`Self::keep`] creates the flow.
    fn fold(&mut self, new: &mut Entry<T>, alias: u64) -> FlowId {
        let has_room = self.room[usize::from(new.is_mixed)] > 0;
        new.is_folded = true;
        self.writes_past_budget += u64::from(!has_room);
        let page = has_room.then(|| (new.start.page(), alias));
        let fold = self.folds.entry((new.author, new.is_mixed, page));
        *fold.or_insert(self.entries.len() as FlowId)
    }

    /// Adds `new` to flow `id`, which it creates if necessary.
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

/// Support for sampling. While stores to a page go unlogged, one logged store, the page's *sample*,
/// is reported as the writer of all of them.
impl<T: PartialEq> Log<T> {
    /// Returns true if `author` has written often enough for its writes to be sampled.
    pub fn is_busy(&mut self, author: Author) -> bool {
        self.account(author).writes >= WRITES_BEFORE_SAMPLING
    }

    /// Like [`Log::write`], but also makes the write its page's sample. It must lie within one
    /// page, and at least one of `tags` must be tainted.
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

    /// Brings the last writers of `page` up to date after unlogged stores, by comparing them with
    /// the page's current `tags`. `was_written` is false if those stores could only write clean
    /// bytes.
    pub fn settle(&mut self, page: Location, tags: &[u8], was_written: bool, ns: u64) {
        let sample = self.last_writers.sample(page).filter(|_| was_written);
        for (run, flow) in self.last_writers.runs(page) {
            let entry = &self.entries[flow as usize];
            // The sample takes over the bytes of a folded flow of mixed bytes, and of any flow from
            // before the page changed owner. Other flows keep the bytes whose tags fit them.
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

    /// Marks the sample of `page` as overwritten if no taint is left there. Call this after erasing
    /// bytes of the page, with the `tags` of the whole page.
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

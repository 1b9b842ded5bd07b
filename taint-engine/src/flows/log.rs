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

use super::flow::{Act, Author, LoggedFlow};
use super::last_writers::{LastWriters, Location};
use super::offset_map::OffsetMap;
use crate::PAGE;
use crate::offset::Offset;
use crate::tag;

/// An author can make this many flows of unmixed and of mixed bytes before the rest are folded.
const MAX_FLOWS_PER_AUTHOR: [u32; 2] = [1024, 4];
/// The log is full when it has this many flows of one kind.
const MAX_FLOWS: usize = 1 << 20;
/// An author's writes can be sampled only after this many have been logged in full.
const WRITES_BEFORE_SAMPLING: u32 = 64;

/// What one author has written so far.
#[derive(Clone, Copy, Default)]
struct AuthorStats {
    latest: Option<FlowId>,
    /// The number of unfolded flows of each kind.
    flow_count: [u32; 2],
    writes: u32,
}

/// Identifies a folded flow by its author, whether its bytes are mixed, and its page with that
/// page's alias. The page is `None` once the log is full.
type FoldKey = (Author, bool, Option<(Location, u64)>);

pub struct Log<T> {
    entries: Vec<LoggedFlow<T>>,
    last_writers: LastWriters,
    /// This is `None` if the secret is short.
    offsets: Option<OffsetMap>,
    stats_by_author: Vec<AuthorStats>,
    folds: FxHashMap<FoldKey, FlowId>,
    /// How many more flows of each kind fit in the log.
    flows_left: [usize; 2],
    writes_past_budget: u64,
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self::with_budget(MAX_FLOWS)
    }
}

impl<T> Log<T> {
    pub fn with_budget(flow_count: usize) -> Self {
        Self {
            entries: Vec::new(),
            last_writers: LastWriters::default(),
            offsets: None,
            stats_by_author: Vec::new(),
            folds: FxHashMap::default(),
            flows_left: [flow_count; 2],
            writes_past_budget: 0,
        }
    }

    /// Makes the log keep the offset of each byte. This must come before the first write.
    pub fn keep_offsets(&mut self) {
        self.offsets.get_or_insert_default();
    }

    pub fn keeps_offsets(&self) -> bool {
        self.offsets.is_some()
    }

    /// Fills `offsets` with those of the bytes from `start` on, if the log keeps any.
    pub fn offsets(&self, start: Location, offsets: &mut [Offset]) {
        if let Some(map) = &self.offsets {
            map.read(start, offsets);
        }
    }

    /// Turns the offsets in `page` into hints, because unlogged stores may have made them stale.
    pub fn doubt_offsets(&mut self, page: Location) {
        if let Some(map) = &mut self.offsets {
            map.update(page, PAGE, |_, old| old.doubted());
        }
    }

    /// Returns all flows, indexed by [`FlowId`].
    pub fn entries(&self) -> &[LoggedFlow<T>] {
        &self.entries
    }

    pub fn writes_past_budget(&self) -> u64 {
        self.writes_past_budget
    }

    /// Yields the start of each page that may hold taint, in no order.
    pub fn tainted_pages(&self) -> impl Iterator<Item = Location> {
        self.last_writers.pages()
    }

    /// Fills `flows` with the last writer of each byte from `start` on. `tags` are those bytes'
    /// current tags.
    pub fn last_writers(&self, start: Location, tags: &[u8], flows: &mut [Option<FlowId>]) {
        self.last_writers.read(start, tags, flows);
    }

    /// Records that `size` bytes were overwritten with untainted data.
    pub fn erase(&mut self, start: Location, size: usize, ns: u64) {
        for part in start.by_page(size) {
            self.forget(start.plus(part.start), part.len(), ns);
        }
    }

    /// Records a write of bytes with these `tags`, each copied from its flow in `parents`.
    /// The bytes past the end of `offsets` have unknown offsets.
    ///
    /// `alias` distinguishes different uses of one physical page; its virtual address serves well.
    /// `note` is called only if a new flow is created.
    pub fn write(
        &mut self,
        act: Act,
        (start, alias): (Location, u64),
        (tags, offsets): (&[u8], &[Offset]),
        parents: &[Option<FlowId>],
        mut note: impl FnMut() -> T,
    ) {
        let offset = |at: usize| {
            offsets
                .get(at)
                .map_or(Offset::UNKNOWN, |it| it.for_tag(tags[at]))
        };
        if let Some(map) = &mut self.offsets {
            map.update(start, tags.len(), |at, _| offset(at));
        }
        let kind = |at: usize| (tags[at] != 0).then(|| (parents[at], !tag::is_single(tags[at])));
        for page in start.by_page(tags.len()) {
            let mut at = page.start;
            while at < page.end {
                let end = (at + 1..page.end).find(|&next| kind(next) != kind(at));
                let (here, tags) = (start.plus(at), &tags[at..end.unwrap_or(page.end)]);
                let flow = kind(at).map(|(parent, _)| {
                    self.enter(LoggedFlow::new(act, here, tags, parent), alias, &mut note)
                });
                if let Some(id) = flow {
                    self.add_offsets(id, (at..at + tags.len()).map(offset));
                }
                self.replace(here, tags.len(), flow, act.ns);
                at += tags.len();
            }
        }
    }

    /// Adds `new` to the log, or merges or folds it into an earlier flow. Returns the resulting
    /// flow.
    fn enter(&mut self, mut new: LoggedFlow<T>, alias: u64, note: impl FnOnce() -> T) -> FlowId {
        let kind = usize::from(new.is_mixed);
        let stats = *self.stats(new.author);
        let entry = |id: FlowId| &self.entries[id as usize];
        // Each interrupt saves a tainted register to the same place and restores it. That is logged
        // as one flow, instead of a chain that grows with every interrupt.
        let saved_again = new.parent.filter(|&id| {
            let old = entry(id);
            (old.author, old.start, old.length, old.codes, old.is_mixed)
                == (new.author, new.start, new.length, new.codes, new.is_mixed)
                && old.live_bytes > 0
        });
        let continued = || stats.latest.filter(|&id| entry(id).is_continued_by(&new));

        let known = saved_again.or_else(continued);
        let is_allowed =
            self.flows_left[kind] > 0 && stats.flow_count[kind] < MAX_FLOWS_PER_AUTHOR[kind];
        let (author, is_new) = (new.author, known.is_none() && is_allowed);
        let id = known.unwrap_or_else(|| match is_allowed {
            true => self.entries.len() as FlowId,
            false => self.fold(&mut new, alias),
        });
        self.keep(id, new, note);
        let stats = self.stats(author);
        stats.flow_count[kind] += u32::from(is_new);
        stats.writes = stats.writes.saturating_add(1);
        stats.latest = Some(id);
        id
    }

    fn stats(&mut self, author: Author) -> &mut AuthorStats {
        if self.stats_by_author.len() <= author as usize {
            self.stats_by_author
                .resize(author as usize + 1, AuthorStats::default());
        }
        &mut self.stats_by_author[author as usize]
    }

    /// Returns the folded flow that `new` belongs to. If that does not exist yet, the result is the
    /// next unused ID, and [`Self::keep`] creates the flow.
    fn fold(&mut self, new: &mut LoggedFlow<T>, alias: u64) -> FlowId {
        let has_room = self.flows_left[usize::from(new.is_mixed)] > 0;
        new.is_folded = true;
        self.writes_past_budget += u64::from(!has_room);
        let page = has_room.then(|| (new.start.page(), alias));
        let fold = self.folds.entry((new.author, new.is_mixed, page));
        *fold.or_insert(self.entries.len() as FlowId)
    }

    /// Adds `new` to flow `id`, which it creates if necessary.
    fn keep(&mut self, id: FlowId, mut new: LoggedFlow<T>, note: impl FnOnce() -> T) {
        if let Some(entry) = self.entries.get_mut(id as usize) {
            return entry.absorb(&new);
        }
        let flows_left = &mut self.flows_left[usize::from(new.is_mixed)];
        new.note = (*flows_left > 0).then(note);
        *flows_left = flows_left.saturating_sub(1);
        self.entries.push(new);
    }

    fn add_offsets(&mut self, id: FlowId, offsets: impl Iterator<Item = Offset>) {
        let entry = &mut self.entries[id as usize];
        if self.offsets.is_some() && !entry.is_mixed {
            entry.add_offsets(offsets);
        }
    }

    /// Leaves `size` bytes within one page with neither a writer nor an offset.
    fn forget(&mut self, start: Location, size: usize, ns: u64) {
        self.replace(start, size, None, ns);
        if let Some(map) = &mut self.offsets {
            map.update(start, size, |_, _| Offset::UNKNOWN);
        }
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
        self.stats(author).writes >= WRITES_BEFORE_SAMPLING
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
        self.forget(start, tags.len(), act.ns);
        let mut new = LoggedFlow::new(act, start.page(), tags, parent);
        (new.length, new.live_bytes) = (PAGE as u64, 1);
        let id = self.fold(&mut new, alias);
        self.keep(id, new, note);
        self.add_offsets(id, std::iter::once(Offset::UNKNOWN));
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
            let sample_takes_over = sample.is_some_and(|id| {
                entry.is_folded && entry.is_mixed || self.entries[id as usize].note != entry.note
            });
            let is_still_its_own = |tag: u8| !sample_takes_over && entry.could_have_written(tag);
            let (mut gone, mut at) = (Vec::new(), run.start);
            for same in tags[run].chunk_by(|a, b| a == b) {
                if !is_still_its_own(same[0]) {
                    gone.push((at, same.len()));
                }
                at += same.len();
            }
            for (at, size) in gone {
                self.forget(page.plus(at), size, ns);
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

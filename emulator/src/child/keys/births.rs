//! Watches the places at which an earlier play saw a key, and taints the key when it is written there.
//!
//! QEMU reports a store before it makes it, and without its value. So a store that could complete a
//! place is remembered, and the place is compared with its bytes before anything else happens.

use linger_introspection::{ContextId, PhysAddr, VirtAddr};
use linger_journal::{Names, Position, Store};
use linger_records::FlowId;
use linger_taint_engine::tag;
use rustc_hash::FxHashMap;

use crate::child::machine::{Machine, PAGE, Ram, Span};
use crate::child::tracker::{Access, Tracker};
use crate::keys::orders::{Birth, Place, Role};

/// A watched page is slow, so a place is watched only around the time at which the flow log has its
/// write. That time is inexact if it was sampled, and the clock is read only at timer interrupts.
const MARGIN_NS: u64 = 20_000_000;
/// The tag of bytes that are made from the whole secret.
const MIXED: u8 = u8::MAX;

struct Born {
    place: usize,
    guest_ns: u64,
    context: Option<ContextId>,
    root: Option<FlowId>,
}

#[derive(Default)]
pub struct Births {
    places: Vec<Place>,
    /// The indices of the places that are not watched yet, the next one last.
    waiting: Vec<usize>,
    /// The indices of the watched places, by their page.
    watched: FxHashMap<u64, Vec<usize>>,
    /// The latest stores, each with the place that it may have completed.
    pending: Vec<(usize, Store)>,
    is_born: Vec<bool>,
    born: Vec<Born>,
}

fn page_of(address: u64) -> u64 {
    address - address % PAGE as u64
}

fn start_ns(place: &Place) -> u64 {
    place.written_ns.unwrap_or(0).saturating_sub(MARGIN_NS)
}

fn span_of(place: &Place, ram: &Ram) -> Span {
    let span = ram.span_at(PhysAddr(place.address), place.bytes.len());
    span.expect("an earlier play has seen it in RAM")
}

impl Births {
    pub fn new(places: Vec<Place>) -> Self {
        let mut waiting = Vec::from_iter(0..places.len());
        waiting.sort_by_key(|&it| std::cmp::Reverse(start_ns(&places[it])));
        Self {
            is_born: vec![false; places.len()],
            places,
            waiting,
            ..Self::default()
        }
    }

    /// No byte that is born has a position in its secret as high as this.
    pub fn end_of_positions(&self) -> usize {
        let end = |place: &Place| match place.role {
            Role::Copy(first) => first + place.bytes.len(),
            _ => 0,
        };
        self.places.iter().map(end).max().unwrap_or(0)
    }

    pub fn has_places(&self) -> bool {
        !self.places.is_empty()
    }

    pub fn watches_page(&self, physical: u64) -> bool {
        self.watched.contains_key(&page_of(physical))
    }

    /// Starts and ends the watches that are due.
    pub fn hear_clock(&mut self, machine: &mut Machine, tracker: &mut Tracker) {
        if self.waiting.is_empty() && self.watched.is_empty() {
            return;
        }
        let ns = machine.now_ns();
        self.watched.retain(|_, indices| {
            indices.retain(|&index| {
                let place = &self.places[index];
                let written_ns = place.written_ns.filter(|_| self.is_born[index]);
                ns <= written_ns.unwrap_or(place.seen_ns) + MARGIN_NS
            });
            !indices.is_empty()
        });
        while let Some(index) = self
            .waiting
            .pop_if(|&mut it| start_ns(&self.places[it]) <= ns)
        {
            let place = &self.places[index];
            let page = self.watched.entry(page_of(place.address)).or_default();
            page.push(index);
            machine.ram.probe_page(span_of(place, &machine.ram));
            self.complete(index, None, machine, tracker);
        }
    }

    /// Must be called before each store that leaves the fast path is made.
    pub fn hear_store(&mut self, access: &Access, machine: &mut Machine, tracker: &mut Tracker) {
        let mut position: Option<Position> = None;
        for (piece, within) in access.parts() {
            for &index in self
                .watched
                .get(&page_of(piece.physical))
                .into_iter()
                .flatten()
            {
                let place = &self.places[index];
                let (size, offset) = (place.bytes.len(), |it: u64| {
                    it.saturating_sub(place.address)
                });
                let start = size.min(offset(piece.physical) as usize);
                let end = size.min(offset(piece.physical + piece.size as u64) as usize);
                // Unwinding a stack takes long, so it is done only if no other byte is missing.
                // A complete place counts too, as `memcpy` may store the same clean bytes twice.
                let present = machine.ram.bytes(span_of(place, &machine.ram));
                if start == end
                    || present[..start] != place.bytes[..start]
                    || present[end..] != place.bytes[end..]
                {
                    continue;
                }
                let vaddr = (access.vaddr.wrapping_add(within.start as u64))
                    .wrapping_add(place.address.wrapping_sub(piece.physical));
                let position = *position.get_or_insert_with(|| machine.position(access.site));
                let cpu = machine.running_cpu_at(position);
                let at = (PhysAddr(place.address), VirtAddr(vaddr));
                self.pending
                    .push((index, tracker.recorder.journal.describe_store(&cpu, at)));
            }
        }
    }

    /// Must be called before anything reads tags, once the last store has been made.
    pub fn settle(&mut self, machine: &mut Machine, tracker: &mut Tracker) {
        while let Some((index, store)) = self.pending.pop() {
            self.complete(index, Some(store), machine, tracker);
        }
    }

    fn complete(
        &mut self,
        index: usize,
        store: Option<Store>,
        machine: &mut Machine,
        tracker: &mut Tracker,
    ) {
        let place = &self.places[index];
        let span = span_of(place, &machine.ram);
        if machine.ram.bytes(span) != place.bytes {
            return;
        }
        let guest_ns = store.as_ref().map_or_else(|| machine.now_ns(), |it| it.ns);
        let tags = match place.role {
            Role::Copy(first) => Vec::from_iter((first..first + span.size()).map(tag::of_position)),
            _ => vec![MIXED; span.size()],
        };
        // If the bytes are tainted already, they are a copy of a place that was completed earlier.
        let is_new = place.role != Role::RoundKey && machine.ram.tags(span).contains(&0);
        let root = store.as_ref().filter(|_| is_new).and_then(|store| {
            machine.ram.set_tags(span, &tags);
            let first = if let Role::Copy(first) = place.role {
                first
            } else {
                0
            };
            tracker.recorder.journal.computed(store, first, &tags)
        });
        if !std::mem::replace(&mut self.is_born[index], true) || root.is_some() {
            self.born.push(Born {
                place: index,
                guest_ns,
                context: store.map(|it| it.context),
                root,
            });
        }
    }

    pub fn finish(&self, names: &mut Names) -> Vec<Birth> {
        let named = |born: &Born| Birth {
            place: born.place,
            guest_ns: born.guest_ns,
            stack: born
                .context
                .map(|it| names.frames_of(it))
                .unwrap_or_default(),
            root: born.root,
        };
        self.born.iter().map(named).collect()
    }
}

//! Remembers recent tainted loads, so that a store can find the flow that its bytes came from.
//!
//! Each load gets a number, which becomes the origin of the registers that it fills. A register has
//! only one origin but can hold bytes from several loads, so the origin is a starting point. The
//! tag of the stored byte then picks the load, and the byte within it (see [`Loads::source`]).

use linger_records::FlowId;

use super::{Act, RegisterSet, Route};
use crate::cpu::{Cpu, slot};
use crate::offset::Offset;

/// The size in bytes of the largest single memory access.
pub const WIDEST: usize = 16;
/// This many of the latest loads are remembered.
const RING_SIZE: u64 = 4096;
/// The search follows this many loads into one register, which may have been filled in pieces.
const MAX_LOADS_IN_A_REGISTER: usize = 16;
/// When two tainted registers are combined, one of their origins is lost. The search then falls
/// back on this many of the latest loads.
pub(super) const MAX_LOADS_SEARCHED: u64 = 64;

#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    /// Loads are numbered from 1, so that an origin of 0 can mean "no load".
    pub number: u64,
    pub act: Act,
    /// The origin that the destination register had before this load.
    displaced: u64,
    pub(super) tags: [u8; WIDEST],
    flows: [Option<FlowId>; WIDEST],
    pub(super) offsets: [Offset; WIDEST],
}

impl Load {
    /// Finds a loaded byte whose tag `fits`, and returns its last writer, which may be unknown. The
    /// byte at `offset` is tried first, because one load can contain the same tag twice.
    fn flow_where(&self, offset: usize, fits: impl Fn(u8) -> bool) -> Option<Option<FlowId>> {
        let mut offsets = [offset % WIDEST].into_iter().chain(0..WIDEST);
        offsets
            .find(|&at| fits(self.tags[at]))
            .map(|at| self.flows[at])
    }
}

pub struct Loads {
    ring: Vec<Load>,
    count: u64,
    /// Older loads that registers still referred to when the ring last wrapped around.
    kept: Vec<Load>,
    /// For each CPU, the loads that its registers referred to when its last turn ended.
    parked: Vec<Vec<Load>>,
    /// The offsets of the loads before this one are only hints, since a load that went unlogged may
    /// have refilled their registers. This is `None` for as long as such loads go on.
    first_trusted: Option<u64>,
}

impl Default for Loads {
    fn default() -> Self {
        Self {
            ring: vec![Load::default(); RING_SIZE as usize],
            count: 0,
            kept: Vec::new(),
            parked: Vec::new(),
            first_trusted: Some(0),
        }
    }
}

impl Loads {
    /// Records a load, and makes it the origin of the registers in `route.to`.
    ///
    /// `tags` are the tags of the loaded value, and `flows` has the last writer of each byte. A
    /// tainted byte with no writer got its taint from the address, and takes the address's flow.
    /// For a long secret, `offsets` has the offset of each byte, and otherwise it is empty.
    pub fn record(
        &mut self,
        cpu: &mut Cpu,
        route: Route,
        act: Act,
        (tags, offsets): (&[u8], &[Offset]),
        flows: &[Option<FlowId>],
    ) {
        if self.count.is_multiple_of(RING_SIZE) {
            self.kept = self.referred_to_by(cpu);
        }
        let mut load = Load {
            number: self.count + 1,
            act,
            displaced: origin_of(cpu, route.to),
            ..Load::default()
        };
        load.tags[..tags.len()].copy_from_slice(tags);
        let mut by_address = None;
        for (at, (&tag, flow)) in tags.iter().zip(flows).enumerate() {
            if tag != 0 {
                let find = || self.parent(cpu, route.from, tag, 0);
                load.flows[at] = flow.or_else(|| *by_address.get_or_insert_with(find));
            }
        }
        let mut by_address = None;
        for (at, (&tag, &offset)) in tags.iter().zip(offsets).enumerate() {
            let find = || self.offsets(cpu, route.from, &[tag], act.ns)[0];
            let offset = match tag != 0 && flows[at].is_none() {
                true => *by_address.get_or_insert_with(find),
                false => offset,
            };
            load.offsets[at] = offset.for_tag(tag);
        }

        self.ring[(self.count % RING_SIZE) as usize] = load;
        self.count += 1;
        for register in (route.to | RegisterSet::LOADED).indices() {
            cpu.set_slot(slot::ORIGINS + register, load.number);
        }
    }

    /// Keeps the loads that this CPU's registers refer to, however many the other CPUs make.
    pub fn park(&mut self, index: usize, cpu: &Cpu) {
        self.parked
            .resize(self.parked.len().max(index + 1), Vec::new());
        self.parked[index] = self.referred_to_by(cpu);
    }

    fn referred_to_by(&self, cpu: &Cpu) -> Vec<Load> {
        let all = (0..RegisterSet::COUNT).flat_map(|register| self.loads_into(cpu, register));
        all.copied().collect()
    }

    /// Says whether loads of unmixed bytes may go unlogged from here on.
    pub fn set_incomplete(&mut self, is_incomplete: bool) {
        let first = self.first_trusted.unwrap_or(self.count + 1);
        self.first_trusted = (!is_incomplete).then_some(first);
    }

    pub fn is_incomplete(&self) -> bool {
        self.first_trusted.is_none()
    }

    pub(super) fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn offset_in(&self, load: &Load, at: usize) -> Offset {
        match self.first_trusted.is_some_and(|it| it <= load.number) {
            true => load.offsets[at],
            false => load.offsets[at].doubted(),
        }
    }

    /// Yields those of `registers` whose origins count.
    pub(super) fn tainted(cpu: &Cpu, registers: RegisterSet) -> impl Iterator<Item = u32> {
        (registers.indices()).filter(|&register| !is_clean(cpu, register))
    }

    /// Returns the flow that a byte came from, given its `tag` and its `offset` in a value that was
    /// computed from `registers`.
    pub fn parent(
        &self,
        cpu: &Cpu,
        registers: RegisterSet,
        tag: u8,
        offset: usize,
    ) -> Option<FlowId> {
        self.source(cpu, registers, tag, offset)?.1
    }

    /// Like [`Self::parent`], but also returns the load that read the byte.
    ///
    /// It tries the last load into each register, then earlier loads into them, then any recent
    /// load. At each stage it prefers a byte with the same tag to one whose tag is only a subset.
    pub fn source(
        &self,
        cpu: &Cpu,
        registers: RegisterSet,
        tag: u8,
        offset: usize,
    ) -> Option<(&Load, Option<FlowId>)> {
        let same = |other: u8| other == tag;
        let part = |other: u8| other != 0 && other & !tag == 0;
        let tainted = || Self::tainted(cpu, registers);
        let last = || tainted().flat_map(|register| self.numbered(origin(cpu, register)));
        let earlier = || tainted().flat_map(|register| self.loads_into(cpu, register));
        let recent = || {
            let first = self.count.saturating_sub(MAX_LOADS_SEARCHED) + 1;
            (first..=self.count).rev().flat_map(|n| self.numbered(n))
        };
        find(last(), offset, same)
            .or_else(|| find(last(), offset, part))
            .or_else(|| find(earlier(), offset, same))
            .or_else(|| find(earlier(), offset, part))
            .or_else(|| find(recent(), offset, same))
            .or_else(|| find(recent(), offset, part))
    }

    /// Yields the loads into a register, latest first.
    pub(super) fn loads_into(&self, cpu: &Cpu, register: u32) -> impl Iterator<Item = &Load> {
        let latest = self.numbered(origin(cpu, register));
        std::iter::successors(latest, |load| self.numbered(load.displaced))
            .take(MAX_LOADS_IN_A_REGISTER)
    }

    pub(super) fn numbered(&self, number: u64) -> Option<&Load> {
        (number <= self.count).then_some(())?;
        let in_ring = &self.ring[(number.checked_sub(1)? % RING_SIZE) as usize];
        let mut candidates = [in_ring]
            .into_iter()
            .chain(&self.kept)
            .chain(self.parked.iter().flatten());
        candidates.find(|load| load.number == number)
    }
}

/// Clears the origins of the general registers. Sampling blocks do not update them, so they would
/// otherwise be stale.
pub fn forget_general_origins(cpu: &mut Cpu) {
    for register in RegisterSet::GENERAL.indices() {
        cpu.set_slot(slot::ORIGINS + register, 0);
    }
}

/// Returns the origin of the highest-numbered member of `registers`, or 0 if the set is empty.
pub fn origin_of(cpu: &Cpu, registers: RegisterSet) -> u64 {
    registers
        .indices()
        .next()
        .map_or(0, |register| origin(cpu, register))
}

/// Returns true for an untainted general register. Its origin is left over from an earlier value
/// and must be ignored.
fn is_clean(cpu: &Cpu, register: u32) -> bool {
    RegisterSet::one(register).meets(RegisterSet::GENERAL)
        && cpu.tags(cpu.layout.general(register), 8) == [0; 8]
}

fn origin(cpu: &Cpu, register: u32) -> u64 {
    cpu.slot(slot::ORIGINS + register)
}

fn find<'a>(
    mut loads: impl Iterator<Item = &'a Load>,
    offset: usize,
    fits: impl Fn(u8) -> bool,
) -> Option<(&'a Load, Option<FlowId>)> {
    loads.find_map(|load| Some((load, load.flow_where(offset, &fits)?)))
}

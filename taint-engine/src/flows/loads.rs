//! The latest loads that met taint, and the way from a register back to one.

use linger_records::FlowId;

use super::{Act, Cells, Route};
use crate::cpu::{Cpu, slot};

/// The size of the largest access.
pub const WIDEST: usize = 16;
const RING_SIZE: u64 = 4096;
/// A register can hold bytes of several loads, as of both halves of a vector.
const MAX_LOADS_IN_A_REGISTER: usize = 16;
/// How far back to look for bytes whose origin was lost where two tainted registers met.
const MAX_LOADS_SEARCHED: u64 = 64;

#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    /// Counts from 1. An origin of 0 names no load.
    pub number: u64,
    pub act: Act,
    /// The origin that its register had before.
    displaced: u64,
    tags: [u8; WIDEST],
    flows: [Option<FlowId>; WIDEST],
}

impl Load {
    /// Prefers the byte at `offset`, as a secret may lie twice in one load.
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
    /// Those that registers still named when the ring last came round.
    kept: Vec<Load>,
}

impl Default for Loads {
    fn default() -> Self {
        Self {
            ring: vec![Load::default(); RING_SIZE as usize],
            count: 0,
            kept: Vec::new(),
        }
    }
}

impl Loads {
    /// `tags` are those of the result. `flows` has each byte's last writer; a byte with none was
    /// tainted by its address.
    pub fn record(
        &mut self,
        cpu: &mut Cpu,
        route: Route,
        act: Act,
        tags: &[u8],
        flows: &[Option<FlowId>],
    ) {
        if self.count.is_multiple_of(RING_SIZE) {
            let all = (0..Cells::COUNT).flat_map(|cell| self.behind(cpu, cell));
            self.kept = all.copied().collect();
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

        self.ring[(self.count % RING_SIZE) as usize] = load;
        self.count += 1;
        for cell in (route.to | Cells::LOADED).indices() {
            cpu.set_slot(slot::ORIGINS + cell, load.number);
        }
    }

    /// The copy from which a byte with `tag`, at `offset` in a value made from `cells`, came.
    pub fn parent(&self, cpu: &Cpu, cells: Cells, tag: u8, offset: usize) -> Option<FlowId> {
        self.source(cpu, cells, tag, offset)?.1
    }

    /// The same, with the load that read it.
    pub fn source(
        &self,
        cpu: &Cpu,
        cells: Cells,
        tag: u8,
        offset: usize,
    ) -> Option<(&Load, Option<FlowId>)> {
        let same = |other: u8| other == tag;
        let part = |other: u8| other != 0 && other & !tag == 0;
        let tainted = || cells.indices().filter(|&cell| !is_clean(cpu, cell));
        let last = || tainted().flat_map(|cell| self.numbered(origin(cpu, cell)));
        let earlier = || tainted().flat_map(|cell| self.behind(cpu, cell));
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

    /// The loads into a register, latest first.
    fn behind(&self, cpu: &Cpu, cell: u32) -> impl Iterator<Item = &Load> {
        let latest = self.numbered(origin(cpu, cell));
        std::iter::successors(latest, |load| self.numbered(load.displaced))
            .take(MAX_LOADS_IN_A_REGISTER)
    }

    fn numbered(&self, number: u64) -> Option<&Load> {
        let in_ring = &self.ring[(number.checked_sub(1)? % RING_SIZE) as usize];
        let mut candidates = [in_ring].into_iter().chain(&self.kept);
        candidates.find(|load| load.number == number)
    }
}

/// Sampling blocks do not move these, so none may be relied on.
pub fn forget_general_origins(cpu: &mut Cpu) {
    for cell in Cells::GENERAL.indices() {
        cpu.set_slot(slot::ORIGINS + cell, 0);
    }
}

/// The origin of the first of `cells`.
pub fn origin_of(cpu: &Cpu, cells: Cells) -> u64 {
    cells.indices().next().map_or(0, |cell| origin(cpu, cell))
}

/// A clean general register keeps the origin of whatever it held last.
fn is_clean(cpu: &Cpu, cell: u32) -> bool {
    Cells::one(cell).meets(Cells::GENERAL) && cpu.tags(cpu.layout.general(cell), 8) == [0; 8]
}

fn origin(cpu: &Cpu, cell: u32) -> u64 {
    cpu.slot(slot::ORIGINS + cell)
}

fn find<'a>(
    mut loads: impl Iterator<Item = &'a Load>,
    offset: usize,
    fits: impl Fn(u8) -> bool,
) -> Option<(&'a Load, Option<FlowId>)> {
    loads.find_map(|load| Some((load, load.flow_where(offset, &fits)?)))
}

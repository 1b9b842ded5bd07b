//! Moves tags for the memory accesses that leave the fast path of generated code.

use std::ops::Range;

use linger_journal::AccessPart;
use linger_taint_engine::cpu::slot;
use linger_taint_engine::flows::{RegisterSet, Route, WIDEST};
use linger_taint_engine::tag;

use super::recorder::Logged;
use super::state::Tracker;
use crate::child::machine::{Machine, PAGE, Span};
use crate::child::qemu::CodeSite;

/// The part of an access that lies within one page.
#[derive(Clone, Copy)]
pub struct Piece {
    /// This is `None` for memory-mapped I/O.
    pub ram: Option<Span>,
    pub physical: u64,
    pub size: usize,
}

impl Piece {
    /// Returns `None` for a device that keeps no tags.
    fn tags<'a>(&self, machine: &'a Machine) -> Option<&'a [u8]> {
        match self.ram {
            Some(span) => Some(machine.ram.tags(span)),
            None => Some(machine.devices.mapped_tags(self.physical, self.size)?.1),
        }
    }
}

pub struct Access<'a> {
    pub vaddr: u64,
    pub site: CodeSite,
    /// Generated code gives the number of the access's route, and passes tags in the CPU's slots.
    /// This is `None` for an access by one of QEMU's helpers.
    pub route: Option<u16>,
    pub pieces: &'a [Piece],
}

impl Access<'_> {
    pub fn size(&self) -> usize {
        self.pieces.iter().map(|piece| piece.size).sum()
    }

    /// Gives each piece with its offsets in the whole value.
    pub fn parts(&self) -> impl Iterator<Item = (&Piece, Range<usize>)> {
        self.pieces.iter().scan(0, |end, piece| {
            *end += piece.size;
            Some((piece, *end - piece.size..*end))
        })
    }

    pub fn reaches_taint(&self, machine: &Machine) -> bool {
        let mut tags = self.pieces.iter().filter_map(|piece| piece.tags(machine));
        tags.any(|tags| tag::union(tags) != 0)
    }

    /// Describes the access for the flow log. `parts` is only room for the answer.
    fn logged<'a>(
        &self,
        machine: &Machine,
        route: Route,
        parts: &'a mut [AccessPart; 2],
    ) -> Logged<'a> {
        for (part, (piece, within)) in parts.iter_mut().zip(self.parts()) {
            let mapped = || Some(machine.devices.mapped_tags(piece.physical, piece.size)?.0);
            *part = AccessPart {
                location: piece
                    .ram
                    .map_or_else(mapped, |span| machine.ram.locate(span)),
                vaddr: self.vaddr.wrapping_add(within.start as u64),
                size: piece.size,
            };
        }
        Logged {
            position: machine.position(self.site),
            route,
            parts: &parts[..self.pieces.len()],
        }
    }
}

impl Tracker {
    pub fn load(&mut self, machine: &mut Machine, access: &Access) {
        let index = machine.cpus.running();
        let transfers = &mut self.transfers[usize::from(index.0)];
        if access.route.is_none() && transfers.is_empty() {
            return;
        }
        let (mut value, mut tags) = ([0; WIDEST], [0; WIDEST]);
        for (piece, part) in access.parts() {
            if let Some(span) = piece.ram {
                value[part.clone()].copy_from_slice(machine.ram.bytes(span));
            }
            if let Some(found) = piece.tags(machine) {
                tags[part].copy_from_slice(found);
            }
        }

        let (size, mut cpu) = (access.size(), machine.cpus.registers(index));
        let route = if let Some(route) = access.route {
            let address = tag::union(&cpu.slot(slot::TAGS).to_le_bytes());
            let by_address = tag::through_address(address, &value);
            tags[..size].iter_mut().for_each(|tag| *tag |= by_address);
            cpu.slot_tags(WIDEST).copy_from_slice(&tags);
            self.sites.routes.get(route)
        } else {
            let loaded = transfers.load(&mut cpu, access.vaddr, &value[..size], &tags[..size]);
            let Some(register) = loaded else { return };
            tags[..size].copy_from_slice(cpu.tags(register, size));
            let (from, to) = (RegisterSet::NONE, RegisterSet::at(cpu.layout, register));
            Route { from, to }
        };

        if tags != [0; WIDEST] {
            (machine.qemu.met_taint)();
            if !self.recorder.may_skip(&tags) {
                let mut parts = Default::default();
                let logged = access.logged(machine, route, &mut parts);
                self.recorder.load(machine, logged, &tags[..size]);
            }
        }
    }

    pub fn store(&mut self, machine: &mut Machine, access: &Access) {
        let index = machine.cpus.running();
        let (mut new, mut cpu) = ([0; WIDEST], machine.cpus.registers(index));
        let new = &mut new[..access.size()];
        let route = if let Some(route) = access.route {
            new.copy_from_slice(cpu.slot_tags(access.size()));
            self.sites.routes.get(route)
        } else {
            let stored = self.transfers[usize::from(index.0)].store(&cpu, access.vaddr, new);
            let from = stored.map_or(RegisterSet::NONE, |register| {
                RegisterSet::at(cpu.layout, register)
            });
            let to = RegisterSet::NONE;
            Route { from, to }
        };

        let (mut old, mut page_has_public_bytes) = ([0; WIDEST], false);
        for (piece, part) in access.parts() {
            let (old, new) = (&mut old[part.clone()], &mut new[part]);
            match piece.tags(machine) {
                Some(tags) => old.copy_from_slice(tags),
                None if tag::union(new) == 0 => {}
                None => (self.losses).add("taint stored to a device that keeps no tags", 1),
            }
            match piece.ram {
                Some(span) => {
                    page_has_public_bytes |= self.keep_public_bytes_clean(piece.physical, new);
                    machine.ram.set_tags(span, new);
                }
                None => machine.devices.store_mapped(piece.physical, new),
            }
        }

        if tag::union(new) != 0 {
            (machine.qemu.met_taint)();
        } else if old == [0; WIDEST] {
            return;
        }
        // Under a permit, generated code would store tags to the public bytes too.
        let sampled = match access.pieces {
            [piece] if !page_has_public_bytes => piece.ram,
            _ => None,
        };
        let sampled = sampled.and_then(|it| self.recorder.to_sample(&machine.ram, it, &old, new));
        if !sampled.is_some_and(|it| self.recorder.has_permit(it, &old, new)) {
            let mut parts = Default::default();
            let logged = access.logged(machine, route, &mut parts);
            let spans = access.pieces.iter().filter_map(|piece| piece.ram);
            (self.recorder).store(machine, logged, (&old, new), sampled, spans);
        }
    }

    /// Drops the tags that a store would give to public bytes, which is rule 4 of the taint policy.
    /// Tells whether the page has any such bytes.
    fn keep_public_bytes_clean(&self, physical: u64, tags: &mut [u8]) -> bool {
        let page = physical - physical % PAGE as u64;
        let on_page =
            (self.public.iter()).filter(|it| it.start < page + PAGE as u64 && page < it.end);
        let mut has_any = false;
        for range in on_page {
            has_any = true;
            let bytes = (physical..).zip(tags.iter_mut());
            bytes
                .filter(|(address, _)| range.contains(address))
                .for_each(|(_, tag)| *tag = 0);
        }
        has_any
    }
}

//! Moves tags for the accesses that leave the fast path, and for DMA.

use linger_taint_engine::cpu::slot;
use linger_taint_engine::flows::{Cells, Location, Route, WIDEST};
use linger_taint_engine::tag;

use super::journal::{Device, Moment, Part, Space};
use super::qemu::{PAGE, Span};
use super::screen::Screen;
use super::session::Session;

static CLEAN: [u8; PAGE] = [0; PAGE];

/// The part of an access that lies in one page.
#[derive(Clone, Copy)]
pub struct Piece {
    /// `None` for a device.
    pub ram: Option<Span>,
    pub physical: u64,
    pub size: usize,
}

pub struct Access<'a> {
    pub vaddr: u64,
    /// Where in generated code it was made, or 0 for an interrupt.
    pub site: usize,
    /// For an access by generated code, whose tags are in the slots. `None` for a helper's.
    pub route: Option<u16>,
    pub pieces: &'a [Piece],
}

impl Access<'_> {
    pub fn size(&self) -> usize {
        self.pieces.iter().map(|piece| piece.size).sum()
    }

    /// Each piece with its place in the whole.
    pub fn parts(&self) -> impl Iterator<Item = (&Piece, std::ops::Range<usize>)> {
        self.pieces.iter().scan(0, |start, piece| {
            *start += piece.size;
            Some((piece, *start - piece.size..*start))
        })
    }
}

impl Session {
    pub fn reaches_taint(&self, access: &Access) -> bool {
        access.pieces.iter().any(|piece| match &piece.ram {
            Some(ram) => tag::union(ram.tags()) != 0,
            None => Screen::span(piece.physical, piece.size)
                .is_some_and(|span| tag::union(&self.devices.borrow().screen.tags[span]) != 0),
        })
    }

    pub fn load(&self, access: &Access) {
        if access.route.is_none() && self.transfers.borrow().is_empty() {
            return;
        }
        let (mut value, mut tags) = ([0; WIDEST], [0; WIDEST]);
        for (piece, part) in access.parts() {
            if let Some(ram) = &piece.ram {
                value[part.clone()].copy_from_slice(ram.bytes());
                tags[part].copy_from_slice(ram.tags());
            } else if let Some(span) = Screen::span(piece.physical, piece.size) {
                tags[part].copy_from_slice(&self.devices.borrow().screen.tags[span]);
            }
        }

        let (size, mut cpu) = (access.size(), self.board.cpu());
        let route = if let Some(route) = access.route {
            let address = tag::union(&cpu.slot(slot::TAGS).to_le_bytes());
            let by_address = tag::through_address(address, &value);
            tags[..size].iter_mut().for_each(|tag| *tag |= by_address);
            cpu.slot_tags(WIDEST).copy_from_slice(&tags);
            self.sites.borrow().routes.get(route)
        } else {
            let mut transfers = self.transfers.borrow_mut();
            let loaded = transfers.load(&mut cpu, access.vaddr, &value[..size], &tags[..size]);
            let Some(register) = loaded else { return };
            tags[..size].copy_from_slice(cpu.tags(register, size));
            let (from, to) = (Cells::NONE, Cells::at(cpu.layout, register));
            Route { from, to }
        };

        if tags != [0; WIDEST] {
            (self.qemu.met_taint)();
            if !self.sampler.borrow().lets_by(&tags) {
                self.log(access, [&tags, &[]], |moment, parts| {
                    let route = self.route_to_follow(route);
                    (self.journal.borrow_mut()).load(moment, route, parts, &tags[..size]);
                });
            }
        }
    }

    pub fn store(&self, access: &Access) {
        let (mut tags, mut cpu) = ([0; WIDEST], self.board.cpu());
        let tags = &mut tags[..access.size()];
        let route = if let Some(route) = access.route {
            tags.copy_from_slice(cpu.slot_tags(access.size()));
            self.sites.borrow().routes.get(route)
        } else {
            let stored = self.transfers.borrow().store(&cpu, access.vaddr, tags);
            let from = stored.map_or(Cells::NONE, |register| Cells::at(cpu.layout, register));
            let to = Cells::NONE;
            Route { from, to }
        };

        let (mut old, mut is_public) = ([0; WIDEST], false);
        for (piece, part) in access.parts() {
            let (old, tags) = (&mut old[part.clone()], &mut tags[part]);
            if let Some(mut ram) = piece.ram {
                is_public |= self.keep_public_bytes_clean(piece.physical, tags);
                old.copy_from_slice(ram.tags());
                ram.set_tags(self.qemu, tags);
            } else if let Some(span) = Screen::span(piece.physical, piece.size) {
                let screen = &mut self.devices.borrow_mut().screen;
                old.copy_from_slice(&screen.tags[span.clone()]);
                screen.write(span, tags);
            } else if tag::union(tags) != 0 {
                self.lose("taint stored to a device that keeps no tags");
            }
        }

        if tag::union(tags) != 0 {
            (self.qemu.met_taint)();
        }
        if old != [0; WIDEST] || tag::union(tags) != 0 {
            self.log_store(access, route, [&old, tags], is_public);
        }
    }

    /// Rule 4. Says whether any byte of the page is public.
    fn keep_public_bytes_clean(&self, physical: u64, tags: &mut [u8]) -> bool {
        let page = physical - physical % PAGE as u64;
        let mut is_near = false;
        for range in
            (self.public.iter()).filter(|it| it.start < page + PAGE as u64 && page < it.end)
        {
            is_near = true;
            let bytes = (physical..).zip(tags.iter_mut());
            bytes
                .filter(|(address, _)| range.contains(address))
                .for_each(|(_, tag)| *tag = 0);
        }
        is_near
    }

    fn log_store(&self, access: &Access, route: Route, [old, new]: [&[u8]; 2], is_public: bool) {
        let sampled = self
            .page_to_sample(access, [old, new])
            .filter(|_| !is_public);
        if sampled.is_some_and(|(at, _)| self.sampler.borrow().lets_store(at, old, new)) {
            return;
        }
        self.log(access, [old, new], |moment, parts| {
            let (route, may_sample) = (self.route_to_follow(route), sampled.is_some());
            let is_sample =
                (self.journal.borrow_mut()).store(moment, route, parts, new, may_sample);
            match sampled.filter(|_| is_sample) {
                Some((at, ram)) => self.permit(at, ram, new),
                None if tag::union(new) == 0 => {
                    let pieces = access.pieces.iter().filter_map(|piece| piece.ram);
                    pieces.for_each(|ram| self.note_erasure(ram, moment.position.ns));
                }
                None => {}
            }
        });
    }

    /// `tags` are all those that the access meets.
    fn log(&self, access: &Access, tags: [&[u8]; 2], write: impl FnOnce(Moment, &[Part])) {
        let mut parts = [(None, 0, 0); 2];
        for (part, (piece, within)) in parts.iter_mut().zip(access.parts()) {
            let location = match &piece.ram {
                Some(ram) => self.board.locate(ram),
                None => Screen::span(piece.physical, piece.size)
                    .map(|_| Space::ScreenText.at(piece.physical)),
            };
            *part = (
                location,
                access.vaddr.wrapping_add(within.start as u64),
                piece.size,
            );
        }
        let position = self.qemu.position_at(access.site);
        self.at(position, |moment| {
            write(moment, &parts[..access.pieces.len()])
        });
        self.count_logged(tags, position.ns);
    }

    /// Something other than the CPU has written to RAM.
    pub fn clear(&self, ram: Span) {
        for mut part in ram.by_page() {
            if tag::union(part.tags()) == 0 {
                continue;
            }
            part.set_tags(self.qemu, &CLEAN[..part.len()]);
            if let Some(start) = self.board.locate(&part) {
                (self.journal.borrow_mut()).erase(start, part.len(), self.qemu.now_ns());
            }
            self.note_erasure(part, self.qemu.now_ns());
        }
    }

    /// `None` past the disk's end.
    pub fn dma(&self, number: usize, offset: u64, mut ram: Span, to_disk: bool) -> Option<()> {
        let disk = &mut self.devices.borrow_mut().disks[number];
        if to_disk {
            disk.write(offset, ram.bytes(), ram.tags())?;
        } else {
            let tags = disk.read(offset, ram.bytes_mut())?;
            ram.set_tags(self.qemu, tags);
            self.note_heap_overwritten(ram);
        }
        if let Some(other) = self.board.locate(&ram) {
            let on_disk = Space::Disk(number).at(offset);
            self.log_transfer(Device::IdeDma, (other, on_disk), to_disk, ram.tags());
            (ram.by_page()).for_each(|part| self.note_erasure(part, self.qemu.now_ns()));
        }
        Some(())
    }

    /// Between a disk and its drive's own `buffer`, which port I/O fills and drains.
    pub fn pio(&self, disk: usize, offset: u64, buffer: &mut [u8], to_disk: bool) -> Option<()> {
        let devices = &mut *self.devices.borrow_mut();
        let buffer_tags = &mut devices.drive_buffers[disk][..buffer.len()];
        let ends = (Space::DriveBuffer(disk).at(0), Space::Disk(disk).at(offset));
        if to_disk {
            devices.disks[disk].write(offset, buffer, buffer_tags)?;
        } else {
            buffer_tags.copy_from_slice(devices.disks[disk].read(offset, buffer)?);
        }
        self.log_transfer(Device::IdePio, ends, to_disk, buffer_tags);
        if to_disk {
            buffer_tags.fill(0);
            self.enter(Device::IdePio, ends.0, buffer_tags);
        }
        Some(())
    }

    fn log_transfer(
        &self,
        device: Device,
        (other, on_disk): (Location, Location),
        to_disk: bool,
        tags: &[u8],
    ) {
        if self.is_tracking.get() {
            let ends = if to_disk {
                (other, on_disk)
            } else {
                (on_disk, other)
            };
            let now = (&self.board, self.qemu.now_ns());
            self.journal.borrow_mut().transfer(device, now, ends, tags);
        }
    }
}

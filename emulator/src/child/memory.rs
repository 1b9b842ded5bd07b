//! Moves tags for the accesses that leave the fast path, and for DMA.

use linger_taint_engine::cpu::slot;
use linger_taint_engine::tag;

use super::qemu::Span;
use super::screen::Screen;
use super::session::Session;

const WIDEST: usize = 16;
const PAGE: usize = 4096;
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
    /// Made by generated code, whose tags are in the slots, and not by a helper.
    pub is_inline: bool,
    pub pieces: &'a [Piece],
}

impl Access<'_> {
    pub fn size(&self) -> usize {
        self.pieces.iter().map(|piece| piece.size).sum()
    }

    /// Each piece with its place in the whole.
    fn parts(&self) -> impl Iterator<Item = (&Piece, std::ops::Range<usize>)> {
        self.pieces.iter().scan(0, |start, piece| {
            *start += piece.size;
            Some((piece, *start - piece.size..*start))
        })
    }
}

impl Session {
    pub fn load(&self, access: &Access) {
        if !access.is_inline && self.transfers.borrow().is_empty() {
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
        if access.is_inline {
            let address = tag::union(&cpu.slot(slot::TAGS).to_le_bytes());
            let by_address = tag::through_address(address, &value);
            tags[..size].iter_mut().for_each(|tag| *tag |= by_address);
            cpu.slot_tags(WIDEST).copy_from_slice(&tags);
        } else {
            let mut transfers = self.transfers.borrow_mut();
            transfers.load(&mut cpu, access.vaddr, &value[..size], &tags[..size]);
        }
    }

    pub fn store(&self, access: &Access) {
        let mut tags = [0; WIDEST];
        let tags = &mut tags[..access.size()];
        if access.is_inline {
            tags.copy_from_slice(self.board.cpu().slot_tags(access.size()));
        } else {
            self.transfers
                .borrow()
                .store(&self.board.cpu(), access.vaddr, tags);
        }

        for (piece, part) in access.parts() {
            let tags = &mut tags[part];
            if let Some(mut ram) = piece.ram {
                for (address, tag) in (piece.physical..).zip(tags.iter_mut()) {
                    if *tag != 0 && self.public.iter().any(|range| range.contains(&address)) {
                        *tag = 0;
                    }
                }
                ram.set_tags(tags);
            } else if let Some(span) = Screen::span(piece.physical, piece.size) {
                self.devices.borrow_mut().screen.write(span, tags);
            } else if tag::union(tags) != 0 {
                self.lose("taint stored to a device that keeps no tags");
            }
        }
    }

    /// Something other than the CPU has written to RAM.
    pub fn clear(&self, ram: Span) {
        for offset in (0..ram.len()).step_by(PAGE) {
            let size = PAGE.min(ram.len() - offset);
            ram.part(offset, size).set_tags(&CLEAN[..size]);
        }
    }

    /// `None` past the disk's end.
    pub fn dma(&self, disk: usize, offset: u64, mut ram: Span, to_disk: bool) -> Option<()> {
        let disk = &mut self.devices.borrow_mut().disks[disk];
        if to_disk {
            return disk.write(offset, ram.bytes(), ram.tags());
        }
        let (bytes, tags) = disk.read(offset, ram.len())?;
        ram.bytes_mut().copy_from_slice(bytes);
        for (at, tags) in (0..).step_by(PAGE).zip(tags.chunks(PAGE)) {
            ram.part(at, tags.len()).set_tags(tags);
        }
        Some(())
    }

    /// Between a disk and its drive's own `buffer`, which port I/O fills and drains.
    pub fn pio(&self, disk: usize, offset: u64, buffer: &mut [u8], to_disk: bool) -> Option<()> {
        let devices = &mut *self.devices.borrow_mut();
        let buffer_tags = &mut devices.drive_buffers[disk][..buffer.len()];
        if to_disk {
            devices.disks[disk].write(offset, buffer, buffer_tags)?;
            buffer_tags.fill(0);
        } else {
            let (bytes, tags) = devices.disks[disk].read(offset, buffer.len())?;
            buffer.copy_from_slice(bytes);
            buffer_tags.copy_from_slice(tags);
        }
        Some(())
    }
}

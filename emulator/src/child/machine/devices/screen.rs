//! The VGA card.
//!
//! Its framebuffer is a RAM block, which has a shadow like any other. The guest reaches the text
//! window through memory-mapped I/O instead, so the tags of the text are kept here.

use std::io::{self, Read, Write};
use std::ops::Range;

use linger_journal::Space;
use linger_records::Place;
use linger_taint_engine::flows::Location;

use super::device::{Device, DeviceMemory};
use crate::child::machine::ram::Ram;
use crate::child::qemu::Qemu;
use crate::protocol;

/// The physical addresses of the text. Each cell has a character and then an attribute.
const WINDOW: Range<u64> = 0xb8000..0xc0000;
const WINDOW_BYTES: usize = (WINDOW.end - WINDOW.start) as usize;
/// Video memory interleaves four planes, and keeps a cell in the first two of them.
const PLANES: usize = 4;

pub struct Screen {
    tags: Vec<u8>,
    /// Whether each byte of the window has been written since `forget_drawing`.
    drawn: Vec<bool>,
}

impl Default for Screen {
    fn default() -> Self {
        Self {
            tags: vec![0; WINDOW_BYTES],
            drawn: vec![false; WINDOW_BYTES],
        }
    }
}

fn offsets_in_window(physical: u64, size: usize) -> Option<Range<usize>> {
    let start = (WINDOW.contains(&physical)).then(|| (physical - WINDOW.start) as usize)?;
    Some(start..start + size)
}

impl Screen {
    pub fn forget_drawing(&mut self) {
        self.drawn.fill(false);
    }

    /// Gives the character of each cell, or 0 for a cell that has not been drawn.
    pub fn drawn_cells(&self, ram: &Ram) -> Vec<u8> {
        let cells = ram
            .bytes(ram.video)
            .chunks(PLANES)
            .zip(self.drawn.chunks(2));
        cells
            .map(|(planes, drawn)| if drawn[0] { planes[0] } else { 0 })
            .collect()
    }
}

impl Device for Screen {
    fn for_each_memory(&self, _: Qemu, ram: &Ram, visit: &mut dyn FnMut(DeviceMemory)) {
        let video = ram.bytes(ram.video);
        let text = video
            .chunks(PLANES)
            .flat_map(|planes| [planes[0], planes[1]]);
        visit(DeviceMemory {
            place: Place::Vga,
            space: Space::ScreenText,
            address: WINDOW.start,
            bytes: &Vec::from_iter(text.take(WINDOW_BYTES)),
            tags: &self.tags,
        });
        visit(DeviceMemory {
            place: Place::Vga,
            space: Space::Framebuffer,
            address: 0,
            bytes: video,
            tags: ram.tags(ram.video),
        });
    }

    fn mapped_tags(&self, physical: u64, size: usize) -> Option<(Location, &[u8])> {
        let tags = &self.tags[offsets_in_window(physical, size)?];
        Some((Space::ScreenText.at(physical), tags))
    }

    fn store_mapped(&mut self, physical: u64, tags: &[u8]) {
        if let Some(offsets) = offsets_in_window(physical, tags.len()) {
            self.drawn[offsets.clone()].fill(true);
            self.tags[offsets].copy_from_slice(tags);
        }
    }

    fn save(&self, to: &mut dyn Write) -> io::Result<()> {
        protocol::send(to, &self.drawn)
    }

    fn restore(&mut self, from: &mut dyn Read) -> io::Result<()> {
        self.drawn = protocol::receive(from)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_text_window_keeps_tags() {
        let mut screen = Screen::default();
        for physical in [WINDOW.start - 2, WINDOW.start + 2, WINDOW.end] {
            screen.store_mapped(physical, &[15, 23]);
        }
        let tags = |physical| screen.mapped_tags(physical, 4).map(|(_, tags)| tags);
        assert_eq!(tags(WINDOW.start), Some(&[0, 0, 15, 23][..]));
        assert_eq!(tags(WINDOW.end), None);
    }
}

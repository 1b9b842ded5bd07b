//! VGA text memory. The guest reaches it as a device, so it has a shadow of its own.

use std::ops::Range;

const WINDOW: Range<u64> = 0xb8000..0xc0000;
const SIZE: usize = (WINDOW.end - WINDOW.start) as usize;

pub struct Screen {
    /// A character, then its attribute, for each cell.
    pub tags: Vec<u8>,
    pub drawn: Vec<bool>,
}

impl Screen {
    pub const ADDRESS: u64 = WINDOW.start;

    pub fn new() -> Self {
        Self {
            tags: vec![0; SIZE],
            drawn: vec![false; SIZE],
        }
    }

    /// Where an access within one page lands, if it does.
    pub fn span(physical: u64, size: usize) -> Option<Range<usize>> {
        let start = WINDOW
            .contains(&physical)
            .then(|| (physical - WINDOW.start) as usize)?;
        Some(start..start + size)
    }

    pub fn write(&mut self, span: Range<usize>, tags: &[u8]) {
        self.drawn[span.clone()].fill(true);
        self.tags[span].copy_from_slice(tags);
    }

    pub fn forget_drawing(&mut self) {
        self.drawn.fill(false);
    }

    /// The window as the guest sees it. Video memory keeps a cell in the first two of four planes.
    pub fn text(video: &[u8]) -> Vec<u8> {
        video
            .chunks(4)
            .flat_map(|planes| [planes[0], planes[1]])
            .take(SIZE)
            .collect()
    }

    pub fn drawn_cells(&self, video: &[u8]) -> Vec<u8> {
        let cells = video.chunks(4).zip(self.drawn.chunks(2));
        cells
            .map(|(planes, drawn)| if drawn[0] { planes[0] } else { 0 })
            .collect()
    }
}

//! Watches the guest's serial console and screen for expected text and for kernel panics.

use crate::output::{Matcher, Tail, shown};

const TAIL_BYTES: usize = 8192;
const COLUMNS: usize = 80;
/// The value of a screen cell that the guest has not drawn since the last input step.
const UNDRAWN: u8 = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Panic {
    /// The kernel has started the line that gives the reason for its panic.
    Begun,
    /// That line is complete.
    Explained,
}

/// Looks for a text that a step will wait for, both with and without carriage returns.
struct Watch {
    exact: Matcher,
    without_returns: Matcher,
}

pub struct Console {
    tail: Tail,
    watches: Vec<Watch>,
    panic_banner: Matcher,
    panic: Option<Panic>,
}

impl Console {
    pub fn new() -> Self {
        Self {
            tail: Tail::new(TAIL_BYTES),
            watches: Vec::new(),
            panic_banner: Matcher::new(b"Kernel panic - "),
            panic: None,
        }
    }

    /// Forgets earlier matches, and starts looking for `texts`. Text can appear before the step
    /// that waits for it begins, and knowing it in advance avoids storing all of the output.
    pub fn watch_for(&mut self, texts: Vec<&[u8]>) {
        self.watches.clear();
        self.watch_also(texts);
    }

    /// Like [`Self::watch_for`], but keeps the earlier matches.
    pub fn watch_also(&mut self, texts: Vec<&[u8]>) {
        self.watches.extend(texts.into_iter().map(|text| Watch {
            exact: Matcher::new(text),
            without_returns: Matcher::new(text),
        }));
    }

    pub fn feed(&mut self, byte: u8, is_tainted: bool) {
        self.tail.feed(&[shown(byte, is_tainted)]);
        for watch in &mut self.watches {
            watch.exact.feed(&[byte]);
            if byte != b'\r' {
                watch.without_returns.feed(&[byte]);
            }
        }
        self.panic_banner.feed(&[byte]);
        if self.panic_banner.found() && self.panic != Some(Panic::Explained) {
            self.panic = Some(if byte == b'\n' {
                Panic::Explained
            } else {
                Panic::Begun
            });
        }
    }

    pub fn has_shown(&self, text: &[u8]) -> bool {
        self.watches.iter().any(|watch| {
            watch.exact.text() == text && (watch.exact.found() || watch.without_returns.found())
        })
    }

    pub fn panic(&self) -> Option<Panic> {
        self.panic
    }

    pub fn tail(&self) -> Vec<u8> {
        self.tail.to_vec()
    }
}

/// Returns true if `text` is on the screen and at least one of its cells was newly drawn.
pub fn screen_shows(cells: &[u8], text: &[u8]) -> bool {
    (0..cells.len()).any(|start| {
        match_end(cells, start, text)
            .is_some_and(|end| cells[start..end].iter().any(|&cell| cell != UNDRAWN))
    })
}

/// If `text` is on the screen at cell `start`, returns the cell after its end.
fn match_end(cells: &[u8], start: usize, text: &[u8]) -> Option<usize> {
    // Programs do not redraw cells that are already blank, so an undrawn cell counts as a space.
    let blank = |&cell: &u8| cell == b' ' || cell == UNDRAWN;
    text.iter().try_fold(start, |at, &byte| match byte {
        b'\n' => {
            let next_line = (at + 1).next_multiple_of(COLUMNS);
            cells
                .get(at..next_line)?
                .iter()
                .all(blank)
                .then_some(next_line)
        }
        b' ' => blank(cells.get(at)?).then_some(at + 1),
        _ => (*cells.get(at)? == byte).then_some(at + 1),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_screen_matches_only_what_was_drawn() {
        let mut cells = vec![UNDRAWN; COLUMNS * 25];
        assert!(!screen_shows(&cells, b"  "));
        cells[..4].copy_from_slice(b"a\0b:");
        cells[COLUMNS] = b'$';
        for text in ["a b", "b: ", "b:\n$ "] {
            assert!(screen_shows(&cells, text.as_bytes()), "{text:?}");
        }
        for text in ["ab", "a-b", "a\n$", "b:$"] {
            assert!(!screen_shows(&cells, text.as_bytes()), "{text:?}");
        }
    }
}

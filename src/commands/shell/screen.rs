//! Decides what of the guest's output may reach the user's terminal.
//!
//! The guest is untrusted. Escape sequences can write the clipboard, set a title, or make a terminal
//! type an answer, so only text and the sequences that draw are passed on.

use std::fmt::Write;

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

use crate::output::escape_controls;

/// The sequences that move the cursor, edit, scroll, and set colours.
const DRAWING: &[u8] = b"@ABCDEFGHJKLMPSTXZ`abdefmrsu";
/// Cursor keys, wrapping, the cursor's look, the other screen, and bracketed paste.
const PRIVATE_MODES: [u16; 8] = [1, 7, 12, 25, 47, 1047, 1049, 2004];
const INSERT_MODE: u16 = 4;
/// Undoes all of those, but for the other screen.
const RESET: &str = "\x1b[0m\x1b(B\x1b[4l\x1b[?1l\x1b>\x1b[?7h\x1b[?25h\x1b[?2004l\x1b7\x1b[r\x1b8";
/// A sequence that is longer than this is dropped.
const MAX_SEQUENCE_BYTES: usize = 4096;

/// What `start.sh` has said of the shell.
#[derive(Default)]
pub struct ShellState {
    pub has_started: bool,
    pub is_at_prompt: bool,
    pub has_ended: bool,
}

#[derive(Default)]
pub struct Screen {
    parser: Parser<DefaultCharAccumulator>,
    filter: Filter,
}

#[derive(Default)]
struct Filter {
    /// If this is false, the output is not a terminal, and gets no sequences at all.
    draws: bool,
    shell: ShellState,
    /// The mode that has switched to the other screen, if one has.
    other_screen: Option<u16>,
    silent_bytes: usize,
    passed: String,
}

impl Screen {
    pub fn new(draws: bool) -> Self {
        let mut screen = Self::default();
        screen.filter.draws = draws;
        screen
    }

    pub fn shell(&mut self) -> &mut ShellState {
        &mut self.filter.shell
    }

    /// Gives what may be shown of these bytes. Nothing is, until the shell has started.
    pub fn filter(&mut self, bytes: &[u8]) -> String {
        for &byte in bytes {
            self.filter.silent_bytes += 1;
            self.parser.advance(&mut self.filter, byte);
            if self.filter.silent_bytes > MAX_SEQUENCE_BYTES {
                (self.parser, self.filter.silent_bytes) = (Parser::default(), 0);
            }
        }
        std::mem::take(&mut self.filter.passed)
    }

    /// Gives the sequences that put the terminal back as it was.
    pub fn reset(&self) -> String {
        let back = self
            .filter
            .other_screen
            .map(|mode| format!("\x1b[?{mode}l"));
        back.unwrap_or_default() + if self.filter.draws { RESET } else { "" }
    }
}

impl Filter {
    fn pass(&mut self, text: &str) {
        self.silent_bytes = 0;
        if self.shell.has_started {
            self.passed += text;
        }
    }
}

impl Perform for Filter {
    fn print(&mut self, character: char) {
        self.pass(&escape_controls(character.encode_utf8(&mut [0; 4])));
    }

    fn execute(&mut self, byte: u8) {
        if b"\t\n".contains(&byte) || self.draws && b"\x07\x08\r".contains(&byte) {
            self.pass(char::from(byte).encode_utf8(&mut [0; 4]));
        }
    }

    fn osc_dispatch(&mut self, words: &[&[u8]], _: bool) {
        match words {
            [b"linger", b"start"] => self.shell.has_started = true,
            [b"linger", b"prompt"] => self.shell.is_at_prompt = true,
            [b"linger", b"end"] => self.shell.has_ended = true,
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, parameters: &Params, marks: &[u8], is_overlong: bool, action: u8) {
        let numbers = Vec::from_iter(parameters.iter().flatten().copied());
        let is_harmless = match (marks, action) {
            (b"?", b'h' | b'l') => numbers.iter().all(|it| PRIVATE_MODES.contains(it)),
            (b"", b'h' | b'l') => numbers == [INSERT_MODE],
            // With more numbers this tracks the mouse, and `3J` erases the scrollback.
            (b"", b'T') => numbers.len() <= 1,
            (b"", b'J') => !numbers.contains(&3),
            (b"", _) => DRAWING.contains(&action),
            _ => false,
        };
        if !is_harmless || is_overlong || !self.draws {
            return;
        }
        if let Some(&mode) = numbers
            .iter()
            .find(|it| marks == b"?" && [47, 1047, 1049].contains(it))
        {
            self.other_screen = (action == b'h').then_some(mode);
        }
        let mut sequence = format!("\x1b[{}", String::from_utf8_lossy(marks));
        for (at, parameter) in parameters.iter().enumerate() {
            let parts = Vec::from_iter(parameter.iter().map(u16::to_string));
            let _ = write!(
                sequence,
                "{}{}",
                if at > 0 { ";" } else { "" },
                parts.join(":")
            );
        }
        sequence.push(action.into());
        self.pass(&sequence);
    }

    fn esc_dispatch(&mut self, marks: &[u8], _: bool, byte: u8) {
        let is_harmless = matches!(
            (marks, byte),
            (b"", b'7' | b'8' | b'D' | b'E' | b'M' | b'=' | b'>') | (b"(", b'B' | b'0')
        );
        if is_harmless && self.draws {
            self.pass(&format!(
                "\x1b{}{}",
                String::from_utf8_lossy(marks),
                char::from(byte)
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(draws: bool, text: &str) -> String {
        let mut screen = Screen::new(draws);
        assert_eq!(screen.filter(b"login: \x1b]linger;start\x07"), "");
        String::from_iter(text.as_bytes().chunks(1).map(|it| screen.filter(it)))
    }

    #[test]
    fn what_draws_is_passed_on_to_a_terminal_only() {
        let drawing = "\x1b[1;31mé\x1b[38:5:9m\x1b[2J\x1b[?25l\x1b(B\x08\r\n";
        assert_eq!(shown(true, drawing), drawing);
        assert_eq!(shown(false, drawing), "é\n");
    }

    #[test]
    fn what_reaches_beyond_the_screen_or_asks_for_an_answer_is_dropped() {
        let strings = "\x1b]52;c;eA==\x07\x1b]0;title\x1b\\\x1bP$qm\x1b\\\x1b_x\x1b\\";
        let queries = "\x1b[6n\x1b[c\x1b[>c\x1b[21t\x1bZ\x05\x1b[?1$p\x1b[?u";
        let others = "\x1b[?1000h\x1b[?25;1004h\x1b[5i\x1bc\x1b[3J";
        assert_eq!(shown(true, &format!("a{strings}{queries}{others}b")), "ab");
        assert!(!shown(true, "\u{9b}6n\u{9d}0;x").contains(['\u{9b}', '\u{9d}']));
    }
}

//! Hides every secret in what the guest writes.
//!
//! A play knows the taint of only one secret. So with several secrets, a program's output is held
//! back until all of them have been played, and a byte is hidden if any play found it tainted.

use crate::job::{Event, Failure, Stream};

/// How much output is held back. The rest is left out, since it cannot be shown safely.
const MAX_HELD_BYTES: usize = 64 << 20;
const MASK: u8 = b'*';

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Program { is_error: bool },
    Step(usize, Stream),
}

struct Chunk {
    source: Source,
    bytes: Vec<u8>,
    masked: Vec<u8>,
    /// How many plays have written exactly these bytes at this point.
    plays: usize,
}

/// Passes a run's events on, but each piece of output only once, and only when it is safe to show.
pub struct OutputFilter<'a> {
    pass_on: &'a mut dyn FnMut(Event),
    /// How many plays the secrets that are known so far need.
    plays_needed: usize,
    plays: usize,
    /// How many chunks the present play has written.
    written: usize,
    /// How many chunks the first play has passed on before it knew of a second play.
    passed_on: usize,
    held: Vec<Chunk>,
    held_bytes: usize,
}

impl<'a> OutputFilter<'a> {
    /// `secrets` is the number of the script's secrets that will be followed by taint.
    pub fn new(secrets: usize, pass_on: &'a mut dyn FnMut(Event)) -> Self {
        Self {
            pass_on,
            plays_needed: secrets.max(1),
            plays: 0,
            written: 0,
            passed_on: 0,
            held: Vec::new(),
            held_bytes: 0,
        }
    }

    pub fn hear(&mut self, event: Event) {
        match event {
            Event::Written {
                is_error,
                bytes,
                masked,
            } => {
                return self.hear_output(Chunk {
                    source: Source::Program { is_error },
                    bytes,
                    masked,
                    plays: 1,
                });
            }
            Event::StepWrote {
                index,
                stream,
                bytes,
                masked,
            } => {
                return self.hear_output(Chunk {
                    source: Source::Step(index, stream),
                    bytes,
                    masked,
                    plays: 1,
                });
            }
            Event::Starting { .. } => (self.plays, self.written) = (self.plays + 1, 0),
            Event::SecretDeclared if self.plays == 1 => self.plays_needed += 1,
            _ => {}
        }
        (self.pass_on)(event);
    }

    fn hear_output(&mut self, chunk: Chunk) {
        let index = self.written.checked_sub(self.passed_on);
        self.written += 1;
        if self.plays > 1 {
            let held = index.and_then(|index| self.held.get_mut(index));
            if let Some(held) = held.filter(|held| held.bytes == chunk.bytes) {
                add_masks(&mut held.masked, &chunk.masked);
                held.plays += 1;
            }
        } else if self.plays_needed == 1 {
            self.passed_on += 1;
            self.show(chunk);
        } else {
            self.held_bytes += chunk.bytes.len();
            self.held
                .extend((self.held_bytes <= MAX_HELD_BYTES).then_some(chunk));
        }
    }

    fn show(&mut self, chunk: Chunk) {
        let Chunk { bytes, masked, .. } = chunk;
        (self.pass_on)(match chunk.source {
            Source::Program { is_error } => Event::Written {
                is_error,
                bytes,
                masked,
            },
            Source::Step(index, stream) => Event::StepWrote {
                index,
                stream,
                bytes,
                masked,
            },
        });
    }

    /// Passes on the output that was held back.
    pub fn finish(mut self) {
        for mut chunk in std::mem::take(&mut self.held) {
            // Some secret's play never wrote this chunk, so any byte of it may be that secret's.
            if chunk.plays < self.plays {
                let letters = chunk.masked.iter_mut().filter(|byte| **byte != b'\n');
                letters.for_each(|byte| *byte = MASK);
            }
            self.show(chunk);
        }
        if self.held_bytes > MAX_HELD_BYTES {
            let mib = MAX_HELD_BYTES >> 20;
            let text = format!(
                "\n[With several secrets, linger shows only the first {mib} MiB of output.]\n"
            );
            let (bytes, masked) = (text.clone().into_bytes(), text.into_bytes());
            self.show(Chunk {
                source: Source::Program { is_error: true },
                bytes,
                masked,
                plays: 0,
            });
        }
    }
}

fn add_masks(text: &mut [u8], other: &[u8]) {
    let pairs = text.iter_mut().zip(other);
    pairs
        .filter(|(_, other)| **other == MASK)
        .for_each(|(byte, _)| *byte = MASK);
}

/// A failure quotes the guest's output with one secret hidden. This also hides what is hidden in
/// `other`, which is the failure of the play for another secret.
pub fn mask_failure(failure: &mut Failure, other: &Failure) {
    if failure.console.len() == other.console.len() {
        add_masks(&mut failure.console, &other.console);
    }
    let (mut merged, mut has_masks) = (String::new(), false);
    for (own, other) in failure.message.chars().zip(other.message.chars()) {
        let is_hidden = own == char::from(MASK) || other == char::from(MASK);
        has_masks |= is_hidden;
        match (is_hidden, own == other) {
            (true, _) => merged.push(MASK.into()),
            (false, true) => merged.push(own),
            // A hidden byte was escaped or decoded differently, so the rest does not line up.
            (false, false) if has_masks => break,
            // The plays failed for different reasons, neither of which has quoted a secret.
            (false, false) => return,
        }
    }
    if has_masks {
        failure.message = merged;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Event = Event::Starting { secret: None };

    fn wrote(bytes: &str, masked: &str) -> Event {
        Event::Written {
            is_error: false,
            bytes: bytes.into(),
            masked: masked.into(),
        }
    }

    /// Gives what is shown while the plays run, and what is shown after them.
    fn shown(secrets: usize, events: &[Event]) -> (String, String) {
        let text = std::cell::RefCell::new(Vec::new());
        let mut show = |event| {
            if let Event::Written { masked, .. } = event {
                text.borrow_mut().extend(masked);
            }
        };
        let mut filter = OutputFilter::new(secrets, &mut show);
        events.iter().for_each(|event| filter.hear(event.clone()));
        let early = String::from_utf8(text.take()).unwrap();
        filter.finish();
        (early, String::from_utf8(text.take()).unwrap())
    }

    #[test]
    fn with_one_secret_output_is_shown_as_it_comes() {
        assert_eq!(
            shown(1, &[START, wrote("a b", "* b")]),
            ("* b".into(), "".into())
        );
    }

    #[test]
    fn a_byte_is_hidden_if_any_play_hides_it() {
        let events = [
            START,
            wrote("a b c", "* b c"),
            START,
            wrote("a b c", "a b *"),
        ];
        assert_eq!(shown(2, &events), ("".into(), "* b *".into()));
    }

    #[test]
    fn output_is_held_from_the_moment_that_a_program_declares_a_secret() {
        let first = [
            START,
            wrote("a", "a"),
            Event::SecretDeclared,
            wrote("bc", "bc"),
        ];
        let second = [
            START,
            wrote("a", "a"),
            Event::SecretDeclared,
            wrote("bc", "b*"),
        ];
        assert_eq!(
            shown(0, &[first, second].concat()),
            ("a".into(), "b*".into())
        );
    }

    #[test]
    fn output_that_one_play_did_not_reach_is_hidden() {
        assert_eq!(
            shown(2, &[START, wrote("a b\n", "* b\n"), START]).1,
            "***\n"
        );
    }

    #[test]
    fn a_failure_hides_what_either_play_hides() {
        let merged = |own: &str, other: &str| {
            let failure = |text: &str| Failure {
                message: text.into(),
                console: text.into(),
            };
            let mut first = failure(own);
            mask_failure(&mut first, &failure(other));
            (first.message, String::from_utf8(first.console).unwrap())
        };
        assert_eq!(
            merged("got * b c", "got a b *"),
            ("got * b *".into(), "got * b *".into())
        );
        assert_eq!(merged(r"got \tab.", "got ***.").0, "got ***");
        assert_eq!(
            merged("a was not read", "b was not read").0,
            "a was not read"
        );
    }
}

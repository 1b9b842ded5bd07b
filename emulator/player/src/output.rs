//! Searches a guest's output for expected text, and keeps its end for error messages.
//!
//! The guest can write any amount, so everything here uses a bounded amount of memory.

use std::collections::VecDeque;

use memchr::memmem::Finder;

/// The last bytes of a stream.
pub struct Tail {
    bytes: VecDeque<u8>,
    limit: usize,
}

impl Tail {
    pub fn new(limit: usize) -> Self {
        Self {
            bytes: VecDeque::new(),
            limit,
        }
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        self.bytes
            .extend(&chunk[chunk.len().saturating_sub(self.limit)..]);
        self.bytes
            .drain(..self.bytes.len().saturating_sub(self.limit));
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.bytes.iter().copied().collect()
    }
}

/// Looks for one text in a stream, even if the text is split between chunks.
pub struct Matcher {
    finder: Box<Finder<'static>>,
    window: Vec<u8>,
    found: bool,
}

impl Matcher {
    pub fn new(text: &[u8]) -> Self {
        Self {
            finder: Box::new(Finder::new(text).into_owned()),
            window: Vec::new(),
            found: text.is_empty(),
        }
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        if self.found {
            return;
        }
        self.window.extend_from_slice(chunk);
        self.found = self.finder.find(&self.window).is_some();
        let spent = self.window.len().saturating_sub(self.text().len() - 1);
        self.window.drain(..spent);
    }

    pub fn text(&self) -> &[u8] {
        self.finder.needle()
    }

    pub fn found(&self) -> bool {
        self.found
    }
}

/// The end of a step's output, and whether the step's `expect` text has appeared in it.
pub struct StepOutput {
    tail: Tail,
    expect: Option<Matcher>,
}

impl StepOutput {
    const TAIL_BYTES: usize = 2048;

    pub fn new(expect: Option<&[u8]>) -> Self {
        Self {
            tail: Tail::new(Self::TAIL_BYTES),
            expect: expect.map(Matcher::new),
        }
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        self.feed_masked(chunk, chunk);
    }

    /// Searches `chunk` for the expected text, but keeps `shown` for error messages.
    pub fn feed_masked(&mut self, chunk: &[u8], shown: &[u8]) {
        self.tail.feed(shown);
        if let Some(expect) = &mut self.expect {
            expect.feed(chunk);
        }
    }

    pub fn has_expectation(&self) -> bool {
        self.expect.is_some()
    }

    /// Returns the expected text if it has not appeared yet.
    pub fn missing(&self) -> Option<&[u8]> {
        self.expect
            .as_ref()
            .filter(|expect| !expect.found())
            .map(Matcher::text)
    }

    /// Fails if the expected text never appeared. Call this once the output is complete.
    pub fn check(&self) -> Result<(), String> {
        match self.missing() {
            Some(text) => Err(self.explain(&format!("the output lacks {}", quoted(text)))),
            None => Ok(()),
        }
    }

    /// Returns an error message made of `problem` and the end of the output.
    pub fn explain(&self, problem: &str) -> String {
        let tail = self.tail.to_vec();
        if tail.is_empty() {
            return format!("{problem}; there was no output");
        }
        // Control characters are escaped, so that the guest cannot control the user's terminal.
        let mut message = format!("{problem}; the output ends with:\n");
        for character in String::from_utf8_lossy(&tail).trim_end().chars() {
            match character {
                '\r' => {}
                '\n' | '\t' => message.push(character),
                _ if character.is_control() => message.extend(character.escape_default()),
                _ => message.push(character),
            }
        }
        message
    }
}

/// Masks a tainted byte, so that error messages do not reveal the secret.
pub fn shown(byte: u8, is_tainted: bool) -> u8 {
    if is_tainted { b'*' } else { byte }
}

pub fn quoted(text: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_match_survives_any_chunking_in_bounded_memory() {
        for size in 1..12 {
            let mut matcher = Matcher::new(b"aab");
            b"xxaaxaxxaa"
                .chunks(size)
                .for_each(|chunk| matcher.feed(chunk));
            assert!(!matcher.found() && matcher.window.len() < 3);
            matcher.feed(b"b");
            assert!(matcher.found());
        }
    }

    #[test]
    fn an_explanation_holds_only_the_end_and_no_escape_sequence() {
        let mut output = StepOutput::new(None);
        output.feed(&[b'x'; 100_000]);
        output.feed(b"\x1b[2Jend\r\n");
        let message = output.explain("failed");
        assert!(message.len() < 2200 && message.ends_with("\\u{1b}[2Jend"));
    }
}

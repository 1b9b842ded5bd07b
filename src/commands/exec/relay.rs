//! Shows what the program writes, a line at a time.

use linger_emulator::Event;
use linger_scenario_format::Masker;
use linger_scenario_format::script::Script;

use crate::output::{Format, escape_controls, note, print};

/// A longer line is broken.
const LINE_BYTES: usize = 64 << 10;

pub struct Relay {
    /// `None` if secrets may be shown.
    masker: Option<Masker>,
    /// Otherwise standard output is kept for the answer.
    shares_output: bool,
    /// The unfinished line of standard output, and of standard error.
    pending: [Vec<u8>; 2],
}

impl Relay {
    pub fn new(script: &Script, reveal: bool, format: Format) -> Self {
        Self {
            masker: (!reveal)
                .then(|| Masker::new(&[&script.secrets[..], &script.watched].concat())),
            shares_output: format == Format::Table,
            pending: Default::default(),
        }
    }

    pub fn show(&mut self, event: Event) {
        let Event::Written {
            is_error,
            bytes,
            masked,
        } = event
        else {
            return;
        };
        let pending = &mut self.pending[usize::from(is_error)];
        pending.extend(if self.masker.is_some() { masked } else { bytes });
        let whole_lines = pending
            .iter()
            .rposition(|&byte| byte == b'\n')
            .map(|at| at + 1);
        if let Some(end) = whole_lines.or(Some(pending.len()).filter(|&all| all > LINE_BYTES)) {
            let text = Vec::from_iter(pending.drain(..end));
            self.write(is_error, text);
        }
    }

    pub fn finish(mut self) {
        for (is_error, rest) in [false, true]
            .into_iter()
            .zip(std::mem::take(&mut self.pending))
        {
            self.write(is_error, rest);
        }
    }

    fn write(&self, is_error: bool, text: Vec<u8>) {
        let text = self
            .masker
            .as_ref()
            .map(|it| it.mask(&text))
            .unwrap_or(text);
        for line in String::from_utf8_lossy(&text).lines() {
            let line = escape_controls(&line.replace('\t', "    "));
            match is_error || !self.shares_output {
                true => note(&line),
                // The verdict, which goes the same way, will report the error.
                false => _ = print(line + "\n"),
            }
        }
    }
}

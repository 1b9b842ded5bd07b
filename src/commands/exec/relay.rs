//! Shows what the program writes, a line at a time.

use linger_emulator::Event;
use linger_scenario_format::Masker;
use linger_scenario_format::script::Script;

use crate::output::{Format, escape_controls, note, print};

/// A line that is longer than this is printed in pieces.
const LINE_BYTES: usize = 64 << 10;

pub struct Relay {
    /// This is `None` under `--reveal`.
    masker: Option<Masker>,
    /// Whether the program's standard output goes to linger's. It does not with JSON or CSV.
    shares_output: bool,
    /// The unfinished lines of standard output and of standard error, in that order.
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
                // If standard output is broken, printing the verdict will fail too, and report it.
                false => _ = print(line + "\n"),
            }
        }
    }
}

//! `--verbose` shows each step's output and the kernel's log on standard error, a line at a time.

use linger_emulator::{Event, Stream};
use linger_scenario_format::Masker;
use linger_scenario_format::script::Script;

use crate::arguments::Play;
use crate::progress::Stages;

pub struct Verbose<'a> {
    stages: &'a Stages,
    is_on: bool,
    /// This is `None` under `--reveal`.
    masker: Option<Masker>,
    /// Tells this run's lines from those of other runs.
    title: String,
    /// The step that has written last, and the unfinished line of each [`Stream`].
    index: usize,
    pending: [Vec<u8>; 2],
}

impl<'a> Verbose<'a> {
    pub fn new(arguments: &Play, script: &Script, stages: &'a Stages) -> Self {
        let hides = arguments.verbose && !arguments.reveal;
        Self {
            stages,
            is_on: arguments.verbose,
            masker: hides.then(|| Masker::new(&[&script.secrets[..], &script.watched].concat())),
            title: String::new(),
            index: 0,
            pending: Default::default(),
        }
    }

    pub fn titled(mut self, title: &str) -> Self {
        self.title = format!("{title}, ");
        self
    }

    pub fn show(&mut self, event: &Event) {
        match event {
            _ if !self.is_on => {}
            Event::StepStarted { .. } => self.flush(),
            Event::StepWrote {
                index,
                stream,
                bytes,
                masked,
            } => {
                if *index != self.index {
                    self.flush();
                    self.index = *index;
                }
                let pending = &mut self.pending[*stream as usize];
                pending.extend(if self.masker.is_some() { masked } else { bytes });
                if let Some(end) = pending.iter().rposition(|&it| it == b'\n') {
                    let lines = Vec::from_iter(pending.drain(..=end));
                    self.write(*stream, lines);
                }
            }
            _ => {}
        }
    }

    fn flush(&mut self) {
        for stream in [Stream::Output, Stream::KernelLog] {
            let rest = std::mem::take(&mut self.pending[stream as usize]);
            self.write(stream, rest);
        }
    }

    fn write(&self, stream: Stream, text: Vec<u8>) {
        if text.is_empty() {
            return;
        }
        let text = self
            .masker
            .as_ref()
            .map(|it| it.mask(&text))
            .unwrap_or(text);
        let kind = if stream == Stream::KernelLog {
            ", kernel"
        } else {
            ""
        };
        for line in String::from_utf8_lossy(&text).lines() {
            let line = line.trim_matches('\r').replace('\t', "    ");
            (self.stages).say(&format!(
                "  {}step {}{kind} | {line}",
                self.title,
                self.index + 1
            ));
        }
    }
}

impl Drop for Verbose<'_> {
    fn drop(&mut self) {
        self.flush();
    }
}
